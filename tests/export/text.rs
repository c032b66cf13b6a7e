//! Names, refusals and JSON.

use h5mpi::{ErrorKind, Export, H5MpiType};
use h5mpi_suite::assert_error;
use serde_json::{Value, json};

use crate::records::{Aligned, Names, Packed, Real, Tail, Unsigned};

#[track_caller]
fn assert_has(text: &str, lines: &[&str]) {
    for line in lines {
        assert!(text.contains(line), "no {line:?} in:\n{text}");
    }
}

#[test]
fn a_legal_name_is_kept_and_others_are_mapped() {
    let export = Export::new("sim").with::<Names>();
    let c = [
        "int16_t Serial_number;\n",
        "uint8_t Serial_number_2; /* stored as \"Serial number\" */",
        "double serial_number;\n",
        "uint8_t class_;",
        "uint8_t type;\n",
        "uint8_t EOF_;",
        "uint8_t x_2x2;",
    ];
    assert_has(&export.c().unwrap(), &c);
    let fortran = [":: Serial_number\n", "real(c_double) :: serial_number_3 !", ":: class !"];
    assert_has(&export.fortran().unwrap(), &fortran);
}

#[test]
fn each_instance_of_a_generic_type_is_declared_once() {
    #[derive(H5MpiType)]
    struct Both(Real<f32>, Real<f64>, Real<i8>, [Real<f32>; 2]);

    let header = Export::new("sim").with::<Both>().with_named::<Real<f64>>("Wide").c().unwrap();
    assert_has(&header, &["sim_Real x_0;", "sim_Wide x_1;", "sim_Real_2 x_2;", "sim_Real x_3[2];"]);
    assert_eq!(header.matches("typedef struct").count(), 4);
}

#[test]
fn what_a_language_cannot_express_is_an_error() {
    fn export<T: H5MpiType>() -> Export {
        Export::new("sim").with::<T>()
    }
    type Deep<T> = [[[[T; 1]; 1]; 1]; 1];
    type Rank16<T> = Deep<Deep<Deep<Deep<T>>>>;
    #[derive(H5MpiType)]
    struct Spaced(#[h5mpi(rename = "x ")] u8);

    assert_error!(export::<Packed>().fortran(), "no packed types", "`1` of `Packed`", "offset 1");
    assert_error!(export::<Tail>().fortran(), "alignment 8", "10 bytes");
    assert_error!(export::<Real<Rank16<u8>>>().fortran(), "16 dimensions", "allows 15");
    assert_error!(export::<Spaced>().fortran(), "\"x \"", "drops the spaces");
    export::<Spaced>().without_hdf5().fortran().unwrap();

    assert_error!(export::<Real<Rank16<Rank16<[u8; 1]>>>>().c(), "33 dimensions");
    let error = assert_error!(export::<Real<[u8; 1 << 31]>>().numpy(), "`Real`", "2 GiB");
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert_error!(export::<f64>().c(), "`f64`", "export a struct that holds it");
    assert_error!(export::<([u8; 0],)>().c(), "nothing to send or store");
}

#[test]
fn json_describes_the_layout() {
    let text = Export::new("sim").with::<Aligned>().with::<Unsigned>().json();
    let document: Value = serde_json::from_str(&text).unwrap();
    let field = |name, offset, size, layout| {
        json!({
            "name": name, "rust_name": name, "aliases": [], "units": null, "description": null,
            "offset": offset, "size": size, "layout": layout,
        })
    };
    let float = json!({ "kind": "f32", "name": "f32", "size": 4, "align": 4 });
    let expected = json!({
        "name": "Aligned",
        "schema": format!("0x{:016x}", Aligned::LAYOUT.schema_fingerprint()),
        "layout": {
            "kind": "struct", "name": "Aligned", "size": 64, "align": 64,
            "fields": [field("0", 0, 1, Value::Null), field("1", 4, 4, float)],
        },
    });
    assert_eq!(document["types"][0], expected);
    let highest = json!({ "name": "ZERO", "aliases": [], "value": u64::MAX });
    assert_eq!(document["types"][1]["layout"]["variants"][1], highest);
}

#[test]
fn an_empty_array_of_strings_is_exported() {
    let export = Export::new("sim").with::<(u8, [String; 0])>();
    let document: Value = serde_json::from_str(&export.json()).unwrap();
    let empty = &document["types"][0]["layout"]["fields"][1]["layout"];
    assert_eq!((&empty["len"], &empty["element"]["kind"]), (&json!(0), &json!("variable")));
    assert_has(&export.c().unwrap(), &["uint8_t x_0;"]);
}

#[test]
fn units_and_descriptions_are_in_every_export_as_text() {
    #[derive(H5MpiType)]
    struct Probe {
        /// Speed */ of
        /// "light".
        ///
        /// Not this.
        #[h5mpi(units = "m/s")]
        speed: f64,
    }
    let export = Export::new("sim").with::<Probe>();
    assert_has(&export.c().unwrap(), &[r#"/* in "m/s" */ /* "Speed \052/ of \042light\042." */"#]);
    assert_has(&export.fortran().unwrap(), &[r#"speed ! in "m/s"; "Speed */ of \"light\".""#]);
    let check = "
assert Probe.metadata['units'] == dict(speed='m/s')
assert Probe.metadata['long_name'] == dict(speed='Speed */ of \"light\".')
";
    h5mpi_suite::python(&(export.clone().without_mpi().numpy().unwrap() + check), &[]);
    let json: Value = serde_json::from_str(&export.json()).unwrap();
    let field = &json["types"][0]["layout"]["fields"][0];
    assert_eq!([&field["units"], &field["description"]], ["m/s", "Speed */ of \"light\"."]);
}

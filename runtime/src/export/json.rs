//! Layouts as JSON.

use serde_json::{Number, Value, json};

use super::request::Export;
use crate::layout::{Field, Kind, Layout, Variant};

impl Export {
    /// The layouts as JSON, for generators of your own. Any type can be described.
    pub fn json(&self) -> String {
        let types = self.types.iter().map(|(name, layout)| {
            // As text, since many readers of JSON hold only 53 bits of a number.
            let schema = format!("{:#018x}", layout.schema_fingerprint());
            json!({ "name": name, "schema": schema, "layout": describe(layout) })
        });
        let byte_order = if cfg!(target_endian = "big") { "big" } else { "little" };
        let types = Value::from_iter(types);
        format!("{:#}\n", json!({ "name": self.name, "byte_order": byte_order, "types": types }))
    }
}

fn describe(layout: &Layout) -> Value {
    let fields = Value::from_iter(layout.fields().iter().map(field));
    let mut value = match layout.kind() {
        Kind::Scalar(scalar) => json!({ "kind": scalar.name() }),
        Kind::Enum { repr, variants } => {
            let variants = Value::from_iter(variants.iter().map(variant));
            json!({ "kind": "enum", "repr": repr.name(), "variants": variants })
        }
        Kind::Str => json!({ "kind": "string" }),
        Kind::Array { element, len } => {
            json!({ "kind": "array", "len": len, "element": describe(element) })
        }
        Kind::Struct(_) => json!({ "kind": "struct", "fields": fields }),
        Kind::Complex(_) => json!({ "kind": "complex", "fields": fields }),
        Kind::Sequence(_) => json!({ "kind": "sequence", "fields": fields }),
        // In a type of a fixed size, this can only be the element of an empty array.
        Kind::Variable(_) => json!({ "kind": "variable" }),
    };
    value["name"] = layout.name().into();
    value["size"] = layout.size().into();
    value["align"] = layout.align().into();
    value
}

fn field(field: &Field) -> Value {
    json!({
        "name": field.name(),
        "rust_name": field.rust_name(),
        "aliases": field.aliases(),
        "units": field.units(),
        "description": field.description(),
        "offset": field.offset(),
        "size": field.size(),
        "layout": field.layout().map(describe),
    })
}

fn variant(variant: &Variant) -> Value {
    let value = Number::from_i128(variant.value());
    json!({ "name": variant.name(), "aliases": variant.aliases(), "value": value })
}

//! The calls of [`File`] that read and write attributes.

use hdf5::Location;

use crate::error::Result;
use crate::h5::attributes::read::{read_each, read_fields, read_one};
use crate::h5::attributes::write::{Existing, write_fields, write_one};
use crate::h5::attributes::{AnyValue, AttributeValue};
use crate::h5::file::{Call, File};
use crate::h5::table::names::find;
use crate::layout::H5MpiType;
use crate::records::{Destination, new_vec};

impl File {
    /// Attaches `value` to a table or a group, or to the file if `object` is `"/"`. It replaces any
    /// attribute of that name. All ranks pass the same value.
    ///
    /// Text is a `str` in h5py, and a slice or a `Vec` has the shape `(n,)`.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// file.set_attribute("/", "code", "md 1.0")?;
    /// file.set_attribute("/", "step", &40)?;
    /// file.set_attribute("/", "species", &["Na", "Cl"])?;
    /// assert_eq!(file.read_attribute::<Vec<String>>("/", "species")?, ["Na", "Cl"]);
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn set_attribute(
        &self,
        object: &str,
        name: &str,
        value: &(impl AttributeValue + ?Sized),
    ) -> Result<()> {
        value.visit(|value| self.store_attribute(object, name, value, Existing::Replace))
    }

    /// [`set_attribute`](Self::set_attribute) for which it is an error if the name is taken.
    pub fn write_attribute<T: H5MpiType>(&self, object: &str, name: &str, value: &T) -> Result<()> {
        value.visit(|value| self.store_attribute(object, name, value, Existing::Refuse))
    }

    /// Gives an attribute a new value, which its stored type and shape must hold exactly.
    pub fn update_attribute<T: H5MpiType>(
        &self,
        object: &str,
        name: &str,
        value: &T,
    ) -> Result<()> {
        value.visit(|value| self.store_attribute(object, name, value, Existing::Overwrite))
    }

    /// Sets one attribute for each field of a struct, as in the header of a Gadget snapshot. If there
    /// is no `object`, it becomes a group.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// #[derive(h5mpi::H5MpiType, Debug, PartialEq)]
    /// struct Config { title: String, box_size: [f64; 3], outputs: Vec<f64>, seed: Option<u64> }
    ///
    /// let config = Config { title: "melt".into(), box_size: [4.0; 3], outputs: vec![0.5], seed: None };
    /// file.write_attributes("config", &config)?;
    /// assert_eq!(file.read_attributes::<Config>("config")?, config);
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn write_attributes<T: H5MpiType>(&self, object: &str, value: &T) -> Result<()> {
        let call = Call::new("write the attributes of", object).of(T::LAYOUT).leaving_rows_alone();
        value.visit(|value| self.call(call, |handle| write_fields(handle, object, value)))
    }

    /// Reads a whole attribute as one value, by the rules of [`read`](Self::read). Every rank gets it.
    ///
    /// An array or a `Vec` takes the attribute's axes. An `Option` is `None` if there is no value.
    pub fn read_attribute<T: H5MpiType>(&self, object: &str, name: &str) -> Result<T> {
        let verb = format!("read attribute `{name}` of");
        Ok(self
            .load_attributes(&verb, object, &|owner, to| read_one(owner, name, T::LAYOUT, to))?
            .remove(0))
    }

    /// Reads all values of an attribute of any shape, in row-major order.
    pub fn read_attribute_values<T: H5MpiType>(&self, object: &str, name: &str) -> Result<Vec<T>> {
        let verb = format!("read each value of attribute `{name}` of");
        self.load_attributes(&verb, object, &|owner, to| read_each(owner, name, T::LAYOUT, to))
    }

    /// Reads each field of a struct from the attribute of its name, as
    /// [`read_attribute`](Self::read_attribute) does. Other attributes are passed over.
    pub fn read_attributes<T: H5MpiType>(&self, object: &str) -> Result<T> {
        let read = |owner: &Location, to: &mut dyn Destination| read_fields(owner, T::LAYOUT, to);
        Ok(self.load_attributes("read the attributes of", object, &read)?.remove(0))
    }

    fn load_attributes<T: H5MpiType>(
        &self,
        verb: &str,
        object: &str,
        read: &dyn Fn(&Location, &mut dyn Destination) -> Result<()>,
    ) -> Result<Vec<T>> {
        new_vec(|values| {
            self.call(Call::new(verb, object).of(T::LAYOUT).leaving_rows_alone(), |handle| {
                handle.read_attributes(|| read(&find(handle.raw(), object)?, values))
            })
        })
    }

    fn store_attribute(
        &self,
        object: &str,
        name: &str,
        value: AnyValue,
        existing: Existing,
    ) -> Result<()> {
        let verb = match existing {
            Existing::Replace => format!("set attribute `{name}` of"),
            Existing::Refuse => format!("write attribute `{name}` of"),
            Existing::Overwrite => format!("update attribute `{name}` of"),
        };
        let form = if value.is_list { "a slice" } else { "a value" };
        let call = Call::new(&verb, object).of(value.layout).leaving_rows_alone();
        self.call(call.with(&form), |handle| write_one(handle, object, name, value, existing))
    }
}

//! The calls of [`File`] that read and write attributes.

use std::slice;

use crate::convert::{Format, NewRecords};
use crate::error::{Result, ensure};
use crate::h5::file::{Call, File};
use crate::h5::sys::dataset::has_attribute;
use crate::h5::table::attribute::{OpenAttribute, Packed};
use crate::h5::table::names::find;
use crate::layout::{H5MpiType, Layout};
use crate::records::Records;

impl File {
    /// Attaches `value` to a table or a group, or to the file if `object` is `"/"`. All ranks pass
    /// the same value. It is an error if the object has an attribute of that name.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// #[derive(h5mpi::H5MpiType)]
    /// struct Clock { step: u64, time: f64 }
    ///
    /// file.write_attribute("/", "clock", &Clock { step: 40, time: 0.5 })?;
    /// let clock: Clock = file.read_attribute("/", "clock")?;
    /// # assert_eq!(clock.step, 40);
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn write_attribute<T: H5MpiType>(&self, object: &str, name: &str, value: &T) -> Result<()> {
        self.store_attribute(object, name, Records::of(slice::from_ref(value)), T::LAYOUT, true)
    }

    /// Gives an attribute a new value, which its stored type must hold exactly.
    pub fn update_attribute<T: H5MpiType>(
        &self,
        object: &str,
        name: &str,
        value: &T,
    ) -> Result<()> {
        self.store_attribute(object, name, Records::of(slice::from_ref(value)), T::LAYOUT, false)
    }

    /// Reads an attribute that has one value, by the rules of [`read`](Self::read). Every rank gets it.
    pub fn read_attribute<T: H5MpiType>(&self, object: &str, name: &str) -> Result<T> {
        Ok(self.attribute_values(object, name, true)?.remove(0))
    }

    /// Reads all values of an attribute of any shape, in row-major order.
    pub fn read_attribute_values<T: H5MpiType>(&self, object: &str, name: &str) -> Result<Vec<T>> {
        self.attribute_values(object, name, false)
    }

    fn attribute_values<T: H5MpiType>(
        &self,
        object: &str,
        name: &str,
        one: bool,
    ) -> Result<Vec<T>> {
        let (verb, mut values) = (format!("read attribute `{name}` of"), NewRecords::new(0)?);
        self.call(Call::new(&verb, object).of(T::LAYOUT), |handle| {
            let attribute = find(handle.raw(), object).and_then(|owner| match one {
                true => OpenAttribute::open_one(&owner, name, T::LAYOUT),
                false => OpenAttribute::open(&owner, name, Some(&Format::memory(T::LAYOUT))),
            });
            let read =
                attribute.and_then(|attribute| attribute.read_records(T::LAYOUT, &mut values));
            handle.ranks().all_ok(read)
        })?;
        // SAFETY: a read that succeeds has filled every stored field of the records that it reserved.
        Ok(unsafe { values.finish() })
    }

    fn store_attribute(
        &self,
        object: &str,
        name: &str,
        value: Records,
        layout: &'static Layout,
        is_new: bool,
    ) -> Result<()> {
        let verb = format!("{} attribute `{name}` of", if is_new { "write" } else { "update" });
        self.call(Call::new(&verb, object).of(layout), |handle| {
            handle.check_writable()?;
            let prepare = || {
                let owner = find(handle.raw(), object)?;
                let packed = if is_new {
                    let is_free = !has_attribute(&owner, name)?;
                    ensure!(is_free, Exists, "the name is taken: use `update_attribute`");
                    Packed::new(value, layout, &[])
                } else {
                    Packed::over(OpenAttribute::open_one(&owner, name, layout)?, value, layout)
                };
                Ok((packed?, owner))
            };
            let (packed, owner) = handle.ranks().all_ok(prepare())?;
            packed.write(handle, &owner, name)
        })
    }
}

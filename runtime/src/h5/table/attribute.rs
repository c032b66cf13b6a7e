//! Records and scalars as attributes.

use hdf5::plist::{AttributeCreate, CharEncoding};
use hdf5::{Attribute, Location};
use hdf5_sys::h5a::{H5Acreate2, H5Aexists, H5Aread, H5Awrite};
use hdf5_sys::h5p::H5P_DEFAULT;

use super::column::simple_space;
use super::contents::{Contents, storable_type};
use super::names::{c_name, find, others};
use super::read::new_records;
use super::write::AnyRecords;
use crate::convert::{Buffer, Format, Plan};
use crate::error::{Result, ensure, error};
use crate::h5::file::{Call, File};
use crate::h5::handle::Handle;
use crate::h5::sys::call::h5call;
use crate::layout::{H5MpiType, Layout};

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
        self.store_attribute(object, name, AnyRecords::of(std::slice::from_ref(value)), true)
    }

    /// Gives an attribute a new value, which its stored type must hold exactly.
    pub fn update_attribute<T: H5MpiType>(
        &self,
        object: &str,
        name: &str,
        value: &T,
    ) -> Result<()> {
        self.store_attribute(object, name, AnyRecords::of(std::slice::from_ref(value)), false)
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
        let verb = format!("read attribute `{name}` of");
        self.call(Call::new(&verb, object).of(T::LAYOUT), |handle| {
            // SAFETY: `load` fills the room that it asks for with records of this layout.
            let local =
                unsafe { new_records(|room| load(handle, object, name, T::LAYOUT, one, room)) };
            Ok(handle.ranks().all_ok(local)?.0)
        })
    }

    fn store_attribute(
        &self,
        object: &str,
        name: &str,
        value: AnyRecords,
        is_new: bool,
    ) -> Result<()> {
        let verb = format!("{} attribute `{name}` of", if is_new { "write" } else { "update" });
        self.call(Call::new(&verb, object).of(value.layout), |handle| {
            handle.check_writable()?;
            let (ranks, ours) = (handle.ranks(), Format::memory(value.layout));
            let prepare = || {
                let owner = find(handle.raw(), object)?;
                let (existing, stored, datatype) = if is_new {
                    ensure!(
                        !has(&owner, name)?,
                        Exists,
                        "the name is taken: use `update_attribute`"
                    );
                    let stored = Format::stored(value.layout);
                    let datatype = storable_type(&stored)?;
                    (None, stored.into(), datatype)
                } else {
                    let (attribute, contents) = open(&owner, name, Some(&ours), true)?;
                    (Some(attribute), contents.format, contents.schema.memory_type().clone())
                };
                let (plan, mut bytes) = (Plan::write(&ours, &stored)?, vec![0; stored.size]);
                // SAFETY: there is one record, and room for one stored value.
                unsafe { plan.run(value.first, bytes.as_mut_ptr(), 1) }
                    .map_err(|fault| fault.at("the value"))?;
                Ok((owner, existing, datatype, bytes))
            };
            let (owner, existing, datatype, bytes) = ranks.all_ok(prepare())?;
            let lines = (0..).step_by(16).zip(bytes.chunks(16));
            let lines = lines.map(|(at, bytes)| format!("{bytes:02x?} at byte {at}\n"));
            ranks.agree("the value", &lines.collect::<String>(), Ok(()))?;
            handle.reserve(bytes.len(), 1)?;
            let write = || {
                let list = AttributeCreate::build().char_encoding(CharEncoding::Utf8).finish()?;
                let (name, space) = (c_name(name)?, simple_space(&[], false)?);
                // SAFETY: the ids are live, the name ends in a NUL, and the bytes are one value.
                unsafe {
                    let (owner, name, datatype) = (owner.id(), name.as_ptr(), datatype.id());
                    let attribute: Attribute = match existing {
                        Some(attribute) => attribute,
                        None => hdf5::from_id(h5call!(H5Acreate2(
                            owner,
                            name,
                            datatype,
                            space.id(),
                            list.id(),
                            H5P_DEFAULT
                        ))?)?,
                    };
                    h5call!(H5Awrite(attribute.id(), datatype, bytes.as_ptr().cast())).map(drop)
                }
            };
            handle.changed(write())
        })
    }
}

fn has(owner: &Location, name: &str) -> Result<bool> {
    let name = c_name(name)?;
    // SAFETY: the id is live, and the name ends in a NUL.
    Ok(unsafe { h5call!(H5Aexists(owner.id(), name.as_ptr())) }? > 0)
}

pub(crate) fn open(
    owner: &Location,
    name: &str,
    ours: Option<&Format>,
    one: bool,
) -> Result<(Attribute, Contents)> {
    if !has(owner, name)? {
        let others = others(name, &owner.attr_names()?);
        return Err(error!(NotFound, "it has no attribute `{name}`: it has {others}"));
    }
    let attribute = owner.attr(name)?;
    let contents = Contents::of(&attribute, ours)?;
    let shape = &contents.shape;
    ensure!(
        !one || shape.iter().all(|&len| len == 1),
        Input,
        "it has the shape {shape:?}, not one value: use an array type or `read_attribute_values`"
    );
    Ok((attribute, contents))
}

/// # Safety
///
/// `room` must give room for records of `layout`.
unsafe fn load(
    handle: &Handle,
    object: &str,
    name: &str,
    layout: &Layout,
    one: bool,
    room: &mut dyn FnMut(usize) -> Result<*mut u8>,
) -> Result<()> {
    let (attribute, contents) =
        open(&find(handle.raw(), object)?, name, Some(&Format::memory(layout)), one)?;
    let plan = Plan::read_records(&contents.format, layout)?;
    let count = contents.shape.iter().product();
    let to = room(count)?;
    // SAFETY: the plan starts from the stored values, and there is room for them all.
    read_with(&attribute, &contents, &mut |stored| unsafe {
        plan.run(stored, to, count)
            .map_err(|fault| if one { fault.at("the value") } else { fault.at_row(0) })
    })
}

/// Shows `visit` all rows of an attribute, if it has any, in the format of its `contents`.
pub(crate) fn read_with(
    attribute: &Attribute,
    contents: &Contents,
    visit: &mut dyn FnMut(*const u8) -> Result<()>,
) -> Result<()> {
    let (schema, count) = (&contents.schema, contents.shape.iter().product());
    if count == 0 {
        return Ok(());
    }
    let mut buffer = Buffer::zeroed(count, contents.format.size)?;
    let stored = buffer.as_mut_ptr();
    // SAFETY: the buffer has room for the whole attribute, and outlives what is read into it.
    unsafe {
        let _allocations = schema.reclaim_on_drop(stored, contents.values(count));
        h5call!(H5Aread(attribute.id(), schema.memory_type().id(), stored.cast()))?;
        visit(stored)
    }
}

//! Finding objects by name, and creating new ones whole or not at all.

use hdf5::plist::group_create::LinkCreationOrder;
use hdf5::plist::link_create::CharEncoding;
use hdf5::{Group, Location, LocationType};

use crate::convert::{list, nearest};
use crate::error::{Error, Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::sys::call::c_name;

/// Where a new object will go: the last group on its path that exists, and the names after it.
pub(super) struct Vacancy<'a> {
    group: Group,
    missing: Vec<&'a str>,
}

fn steps(name: &str) -> impl Iterator<Item = &str> {
    name.split('/').filter(|step| !matches!(*step, "" | "."))
}

/// Opens the dataset, group or committed type at `name`. Not collective.
pub(crate) fn find(root: &Group, name: &str) -> Result<Location> {
    Ok(match kind_of(root, name)? {
        LocationType::Dataset => Location::clone(&*root.dataset(name)?),
        LocationType::Group => Location::clone(&*root.group(name)?),
        _ => Location::clone(&*root.committed_datatype(name)?),
    })
}

/// What `name` leads to. Not collective.
pub(crate) fn kind_of(root: &Group, name: &str) -> Result<LocationType> {
    c_name(name)?;
    root.loc_type_by_name(name).or_else(|error| {
        let Vacancy { group, missing } = Vacancy::find(root, name)?;
        let name = missing.first().ok_or(error)?;
        let (others, group) = (others(name, &group.member_names()?), group.name());
        Err(error!(NotFound, "there is no `{name}` in the group `{group}`, which has {others}"))
    })
}

/// Whether anything is called `name`. Not collective.
pub(crate) fn exists(root: &Group, name: &str) -> Result<bool> {
    c_name(name)?;
    let path = Vec::from_iter(steps(name)).join("/");
    Ok(path.is_empty() || root.link_exists(&path))
}

/// Lists `names`, which lack `name`, and suggests one that is like it.
pub(crate) fn others(name: &str, names: &[String]) -> String {
    let names = || names.iter().map(String::as_str);
    let hint = nearest(name, names()).map(|near| format!("; did you mean `{near}`?"));
    format!("{}{}", list(names()), hint.unwrap_or_default())
}

/// A group that keeps its members in the order of their creation.
pub(crate) fn create_group(parent: &Group, name: &str) -> Result<Group> {
    let builder = (parent.create_group_builder())
        .obj_track_times(false)
        .char_encoding(CharEncoding::Utf8)
        .with_gcpl(|list| list.link_creation_order(LinkCreationOrder::Tracked));
    builder.create(name).map_err(Error::from)
}

/// Has `make` create and fill the object at `name`, given its group and the last step of the name.
/// It is an error if the name is taken. If `make` fails, which it must do on all ranks, nothing of
/// the object is left. Collective.
pub(crate) fn create_object<T>(
    handle: &Handle,
    name: &str,
    make: impl FnOnce(&Group, &str) -> Result<T>,
) -> Result<T> {
    handle.ranks().all_ok(Vacancy::find(handle.raw(), name))?.fill(handle, make)
}

impl<'a> Vacancy<'a> {
    /// The part of [`create_object`] that involves no other rank.
    pub(super) fn find(root: &Group, name: &'a str) -> Result<Self> {
        c_name(name)?;
        let (mut group, mut steps) = (root.clone(), steps(name).peekable());
        while let Some(step) = steps.next_if(|step| group.link_exists(step)) {
            if steps.peek().is_some() {
                let kind = kind_of(&group, step)?;
                ensure!(kind == LocationType::Group, Input, "`{step}` is not a group");
                group = group.group(step)?;
            }
        }
        Ok(Self { group, missing: steps.collect() })
    }

    /// The rest of [`create_object`].
    pub(super) fn fill<T>(
        self,
        handle: &Handle,
        make: impl FnOnce(&Group, &str) -> Result<T>,
    ) -> Result<T> {
        handle.check_writable()?;
        let Self { group, missing } = self;
        let Some((last, groups)) = missing.split_last() else {
            return Err(error!(Exists, "the name is taken: use another"));
        };
        let made = (groups.iter())
            .try_fold(group.clone(), |group, step| handle.changed(create_group(&group, step)))
            .and_then(|group| make(&group, last));
        if made.is_err() {
            let first = missing[0];
            handle.undo(|| if group.link_exists(first) { group.unlink(first) } else { Ok(()) });
        }
        made
    }
}

//! Giving a new file the owner, mode and extended attributes of another.

#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use super::system::xattr;

const ACCESS_ACL: &CStr = c"system.posix_acl_access";

/// Lets those who can use the file at `model` use `file`, and nobody else.
pub(crate) fn copy(model: &Path, file: &File) -> io::Result<()> {
    Inherited::from(model)?.apply(file)
}

/// What a file passes on to the one that replaces it.
pub(crate) struct Inherited {
    metadata: fs::Metadata,
    attributes: Vec<(std::ffi::CString, Vec<u8>)>,
}

impl Inherited {
    pub(crate) fn from(model: &Path) -> io::Result<Self> {
        let names = xattr::names(model).into_iter().filter(|name| is_inherited(name));
        let attributes = names.filter_map(|name| xattr::get(model, &name).map(|text| (name, text)));
        Ok(Self { metadata: fs::metadata(model)?, attributes: attributes.collect() })
    }

    pub(crate) fn apply(&self, file: &File) -> io::Result<()> {
        let (owner, group) = (self.metadata.uid(), self.metadata.gid());
        // Only root can give a file away, and only a member can give it to a group.
        let mut is_exact = fchown(file, Some(owner), Some(group)).is_ok()
            || fchown(file, None, Some(group)).is_ok()
            || file.metadata()?.gid() == group;
        // The directory may have given it an ACL that the model does not have.
        xattr::remove(file, ACCESS_ACL);
        for (name, value) in &self.attributes {
            is_exact &= xattr::set(file, name, value).is_ok() || name.as_c_str() != ACCESS_ACL;
        }
        let mut mode = self.metadata.mode() & 0o777 | 0o600;
        if !is_exact {
            // The group's bits were meant for other people, so it gets no more than everyone.
            mode &= 0o707 | (mode & 0o007) << 3;
        }
        file.set_permissions(Permissions::from_mode(mode))
    }
}

/// The user's own attributes, ACLs and the SELinux label. The others describe the old file's
/// contents or its place on the disks, such as `security.ima` and `lustre.lov`.
fn is_inherited(name: &CStr) -> bool {
    let name = name.to_bytes();
    name.starts_with(b"user.") || name.starts_with(b"system.") || name == b"security.selinux"
}

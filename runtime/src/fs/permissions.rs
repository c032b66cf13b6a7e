//! Giving a new file the owner, mode and extended attributes of another.

#![forbid(unsafe_code)]

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr, listxattr};

const ACCESS_ACL: &[u8] = b"system.posix_acl_access";
/// Linux's limit on an attribute's value, and on the list of names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// What a file passes on to the one that replaces it.
pub(crate) struct Inherited {
    metadata: fs::Metadata,
    attributes: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Lets those who can use the file at `model` use `file`, and nobody else.
pub(crate) fn copy(model: &Path, file: &File) -> io::Result<()> {
    Inherited::from(model)?.apply(file)
}

impl Inherited {
    pub(crate) fn from(model: &Path) -> io::Result<Self> {
        let mut names = Vec::with_capacity(MAX_ATTRIBUTE_BYTES);
        // A file system without extended attributes has none to list.
        let _ = listxattr(model, spare_capacity(&mut names));
        let attribute = |name: &[u8]| {
            let mut value = Vec::with_capacity(MAX_ATTRIBUTE_BYTES);
            getxattr(model, name, spare_capacity(&mut value)).ok()?;
            Some((name.to_vec(), value))
        };
        let names = names.split(|&byte| byte == 0).filter(|name| is_inherited(name));
        Ok(Self {
            metadata: fs::metadata(model)?,
            attributes: names.filter_map(attribute).collect(),
        })
    }

    pub(crate) fn apply(&self, file: &File) -> io::Result<()> {
        let (owner, group) = (self.metadata.uid(), self.metadata.gid());
        // Only root can give a file away, and only a member can give it to a group.
        let mut is_exact = fchown(file, Some(owner), Some(group)).is_ok()
            || fchown(file, None, Some(group)).is_ok()
            || file.metadata()?.gid() == group;
        // The directory may have given it an ACL that the model does not have.
        let _ = fremovexattr(file, ACCESS_ACL);
        for (name, value) in &self.attributes {
            is_exact &=
                fsetxattr(file, name, value, XattrFlags::empty()).is_ok() || name != ACCESS_ACL;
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
fn is_inherited(name: &[u8]) -> bool {
    name.starts_with(b"user.") || name.starts_with(b"system.") || name == b"security.selinux"
}

//! MPI datatypes: the faithful one of each record type, and plain shapes made of bytes.

use std::any::TypeId;
use std::cell::Cell;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::c_int;
use std::sync::Mutex;

use mpi::datatype::{DatatypeRef, Equivalence};
use mpi::ffi::{self, MPI_Aint, MPI_Datatype};
use mpi::raw::FromRaw;

use super::runtime::{Owned, call, ready};
use crate::convert::{Class, Format, Member, Role};
use crate::error::{Result, error};
use crate::layout::{H5MpiType, Layout, Scalar};
use crate::sync::lock;

/// The committed MPI datatype of `T`, for calls of the `mpi` crate and, through `as_raw`, of MPI.
///
/// Its type map lists the stored fields in declared order, and its extent is `size_of::<T>()`. It
/// is built on first use, and freed when MPI ends. Do not free it.
///
/// ```no_run
/// use h5mpi::{H5MpiType, mpi::traits::*};
///
/// #[derive(H5MpiType)]
/// struct Hit { energy: f64, layer: u8 }
///
/// let _universe = h5mpi::mpi::initialize().unwrap();
/// let raw: h5mpi::mpi::ffi::MPI_Datatype = h5mpi::mpi_datatype::<Hit>()?.as_raw();
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// # Errors
///
/// If MPI has not started or has ended, if `T` stores nothing, or if it has an array of 2³¹
/// elements or more.
pub fn mpi_datatype<T: H5MpiType>() -> Result<DatatypeRef<'static>> {
    const { T::LAYOUT.assert_fixed_size("an MPI datatype describes the bytes of a record") };
    committed(TypeId::of::<T>(), T::LAYOUT)
}

fn committed(id: TypeId, layout: &Layout) -> Result<DatatypeRef<'static>> {
    static COMMITTED: Mutex<BTreeMap<TypeId, Datatype>> = Mutex::new(BTreeMap::new());
    thread_local! {
        /// The `mpi` crate asks again for every message, so the usual answer takes no lock.
        static LATEST: Cell<Option<(TypeId, DatatypeRef<'static>)>> = const { Cell::new(None) };
    }

    ready()?;
    if let Some((latest, datatype)) = LATEST.get()
        && latest == id
    {
        return Ok(datatype);
    }
    let raw = match lock(&COMMITTED).entry(id) {
        Entry::Occupied(entry) => entry.get().raw(),
        Entry::Vacant(entry) => entry.insert(Datatype::of(layout)?.commit()?).raw(),
    };
    // SAFETY: the datatype is committed, and lives for as long as MPI does.
    let datatype = unsafe { DatatypeRef::from_raw(raw) };
    LATEST.set(Some((id, datatype)));
    Ok(datatype)
}

/// An MPI datatype that is freed when dropped, or when MPI ends if that comes first.
///
/// Constructors check their arguments, since MPI would end the job over a wrong one. A datatype
/// needs [`commit`](Self::commit) before it is used in a transfer, and may outlive its parts.
pub(crate) enum Datatype {
    Predefined(DatatypeRef<'static>),
    Derived(Owned<MPI_Datatype>),
}

impl Datatype {
    /// The stored fields of a type, each as what it is, with the type's size as the extent.
    pub(crate) fn of(layout: &Layout) -> Result<Self> {
        layout.require_data()?;
        Self::of_format(&Format::memory(layout))
    }

    fn of_format(format: &Format) -> Result<Self> {
        match &format.class {
            Class::Scalar(scalar, _) | Class::Enum { repr: scalar, .. } => {
                Ok(Self::scalar(*scalar))
            }
            Class::Text(_) => Self::bytes(format.size),
            Class::Array { dims, element } => {
                Self::of_format(element)?.contiguous(dims.iter().product())
            }
            Class::Struct { members, role: Role::Complex } if members.len() == 2 => {
                let is_double = format.size == size_of::<[f64; 2]>();
                // SAFETY: predefined datatypes are committed, and are never freed.
                Ok(Self::Predefined(unsafe {
                    DatatypeRef::from_raw(if is_double {
                        ffi::RSMPI_DOUBLE_COMPLEX
                    } else {
                        ffi::RSMPI_FLOAT_COMPLEX
                    })
                }))
            }
            // MPI would guess the extent from C's alignment rules.
            Class::Struct { members, .. } => Self::structure(members)?.resized(format.size),
            Class::NonNative(_)
            | Class::VarText
            | Class::VarSequence(_)
            | Class::Unsupported(_) => Err(error!(Schema, "MPI has no datatype for a {format}")),
        }
    }

    /// MPI's own type for a scalar. It has none for `char` and `f16`, which go as their bits.
    pub(crate) fn scalar(scalar: Scalar) -> Self {
        Self::Predefined(match scalar {
            Scalar::Bool => bool::equivalent_datatype(),
            Scalar::U8 => u8::equivalent_datatype(),
            Scalar::U16 | Scalar::F16 => u16::equivalent_datatype(),
            Scalar::U32 | Scalar::Char => u32::equivalent_datatype(),
            Scalar::U64 => u64::equivalent_datatype(),
            Scalar::I8 => i8::equivalent_datatype(),
            Scalar::I16 => i16::equivalent_datatype(),
            Scalar::I32 => i32::equivalent_datatype(),
            Scalar::I64 => i64::equivalent_datatype(),
            Scalar::F32 => f32::equivalent_datatype(),
            Scalar::F64 => f64::equivalent_datatype(),
        })
    }

    /// `len` bytes in a row.
    pub(crate) fn bytes(len: usize) -> Result<Self> {
        Self::scalar(Scalar::U8).contiguous(len)
    }

    /// `len` of this type in a row.
    pub(crate) fn contiguous(&self, len: usize) -> Result<Self> {
        let len = count(len)?;
        // SAFETY: the count is not negative, and `derived` passes a place for the result.
        Self::derived(|new| unsafe { call!(MPI_Type_contiguous(len, self.raw(), new)) })
    }

    /// `runs` runs of `len` of this type, each `stride` bytes after the last.
    pub(crate) fn strided(&self, runs: usize, len: usize, stride: usize) -> Result<Self> {
        let (runs, len, stride) = (count(runs)?, count(len)?, stride as MPI_Aint);
        // SAFETY: the counts are not negative, and `derived` passes a place for the result.
        Self::derived(|new| unsafe {
            call!(MPI_Type_create_hvector(runs, len, stride, self.raw(), new))
        })
    }

    /// The same type map, with consecutive items `extent` bytes apart.
    pub(crate) fn resized(&self, extent: usize) -> Result<Self> {
        let extent = extent as MPI_Aint;
        // SAFETY: `derived` passes a place for the result.
        Self::derived(|new| unsafe { call!(MPI_Type_create_resized(self.raw(), 0, extent, new)) })
    }

    /// The box of shape `part` at `start` in a row-major array of this type with shape `whole`.
    /// The extent is the whole array's. MPI has no empty box: transfer a count of zero instead.
    pub(crate) fn subarray(
        &self,
        whole: &[usize],
        part: &[usize],
        start: &[usize],
    ) -> Result<Self> {
        let axes = whole.len();
        let inside =
            |axis: usize| part[axis] > 0 && start[axis].saturating_add(part[axis]) <= whole[axis];
        if axes == 0 || part.len() != axes || start.len() != axes || !(0..axes).all(inside) {
            return Err(error!(Input, "a box of {part:?} at {start:?} is not a part of {whole:?}"));
        }
        let counts = |lens: &[usize]| lens.iter().copied().map(count).collect::<Result<Vec<_>>>();
        let (axes, whole, part, start) =
            (count(axes)?, counts(whole)?, counts(part)?, counts(start)?);
        // SAFETY: each list has a number for each axis, and the box lies within the array.
        Self::derived(|new| unsafe {
            let (whole, part, start) = (whole.as_ptr(), part.as_ptr(), start.as_ptr());
            let order = ffi::MPI_ORDER_C as c_int;
            call!(MPI_Type_create_subarray(axes, whole, part, start, order, self.raw(), new))
        })
    }

    /// Makes the datatype ready for transfers.
    pub(crate) fn commit(self) -> Result<Self> {
        if let Self::Derived(handle) = &self {
            ready()?;
            // SAFETY: MPI is running, so the handle is live. Committing does not change a handle.
            unsafe { call!(MPI_Type_commit(&mut handle.raw())) }?;
        }
        Ok(self)
    }

    /// The handle, which is valid while `self` lives and [`ready`] succeeds.
    #[inline]
    pub(crate) fn raw(&self) -> MPI_Datatype {
        match self {
            Self::Predefined(datatype) => mpi::raw::AsRaw::as_raw(datatype),
            Self::Derived(handle) => handle.raw(),
        }
    }

    fn structure(members: &[Member]) -> Result<Self> {
        let (mut lens, mut offsets, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        for Member { offset, format, .. } in members {
            // An array as one block of its elements is what MPI libraries handle best.
            let (dims, element) = format.as_array();
            lens.push(count(dims.iter().product())?);
            offsets.push(*offset as MPI_Aint);
            parts.push(Self::of_format(element)?);
        }
        let (len, raws) = (count(parts.len())?, Vec::from_iter(parts.iter().map(Self::raw)));
        // SAFETY: each list has `len` entries, and `parts` keeps the handles live.
        Self::derived(|new| unsafe {
            call!(MPI_Type_create_struct(len, lens.as_ptr(), offsets.as_ptr(), raws.as_ptr(), new))
        })
    }

    fn derived(create: impl FnOnce(*mut MPI_Datatype) -> Result<()>) -> Result<Self> {
        ready()?;
        let mut raw = Self::scalar(Scalar::U8).raw();
        create(&mut raw)?;
        // SAFETY: the datatype is new, so nothing else frees it.
        Ok(Self::Derived(unsafe { Owned::new(raw, ffi::MPI_Type_free) }))
    }
}

// SAFETY: a handle is a name for something inside MPI, and `ready` checks each thread that uses it.
unsafe impl Send for Datatype {}
// SAFETY: a shared datatype only gives out copies of its handle.
unsafe impl Sync for Datatype {}

fn count(len: usize) -> Result<c_int> {
    let limit = c_int::MAX;
    len.try_into().map_err(|_| error!(Limit, "an MPI datatype holds {limit} elements, not {len}"))
}

/// `Equivalence` cannot return an error.
#[doc(hidden)]
#[track_caller]
pub fn bridged_datatype<T: H5MpiType>() -> DatatypeRef<'static> {
    match mpi_datatype::<T>() {
        Ok(datatype) => datatype,
        Err(error) => panic!("no MPI datatype for `{}`: {error}", T::LAYOUT.name()),
    }
}

/// Implements `mpi::Equivalence` for a derived type, if it is bridged.
#[doc(hidden)]
#[macro_export]
macro_rules! __mpi_bridge {
    ([$($parameters:tt)*] [$($type:tt)*] [$($bounds:tt)*]) => {
        // SAFETY: the datatype comes from the layout, and any bytes are a valid `Bridged` value.
        #[automatically_derived]
        #[allow(deprecated)]
        unsafe impl $($parameters)* $crate::mpi::datatype::Equivalence for $($type)*
        where
            $($bounds)* for<'__any> Self: $crate::layout::Bridged,
        {
            type Out = $crate::mpi::datatype::DatatypeRef<'static>;

            #[inline]
            fn equivalent_datatype() -> $crate::mpi::datatype::DatatypeRef<'static> {
                $crate::__private::bridged_datatype::<Self>()
            }
        }
    };
}

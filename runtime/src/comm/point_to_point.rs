//! MPI's non-blocking sends, receives and probes, and its non-blocking barrier.

use mpi::traits::{AsRaw, Equivalence};
use mpi::{Rank, ffi};

use super::communicator::Comm;
use super::datatype::Datatype;
use super::request::{Request, Status};
use super::runtime::{call, ready};
use crate::error::{Result, ensure};
use crate::records::{Element, Records, RecordsMut};

impl Comm {
    /// Starts to send the bytes of `records`, padding included.
    #[inline]
    pub(crate) fn isend<'a>(
        &self,
        records: Records<'a>,
        to: Rank,
        tag: i32,
    ) -> Result<Request<'a>> {
        self.isend_as(records, None, to, tag)
    }

    /// Starts to send what `datatype` takes of each record, or without one their bytes.
    #[inline]
    pub(crate) fn isend_as<'a>(
        &self,
        records: Records<'a>,
        datatype: Option<&Datatype>,
        to: Rank,
        tag: i32,
    ) -> Result<Request<'a>> {
        let (len, element) = count_and_type(records.len(), records.element(), datatype)?;
        let (start, comm) = (records.as_ptr().cast(), self.raw());
        // SAFETY: the count and the type cover exactly the records, which are borrowed for `'a`.
        unsafe { Request::start(|raw| call!(MPI_Isend(start, len, element, to, tag, comm, raw))) }
    }

    /// Starts a synchronous send, which is complete only once a receive has matched it.
    pub(super) fn issend<'a>(&self, bytes: &'a [u8], to: Rank, tag: i32) -> Result<Request<'a>> {
        let (len, byte) = count_and_type(bytes.len(), Element::Bytes(1), None)?;
        let (start, comm) = (bytes.as_ptr().cast(), self.raw());
        // SAFETY: the count covers exactly the bytes, which are borrowed for `'a`.
        unsafe { Request::start(|raw| call!(MPI_Issend(start, len, byte, to, tag, comm, raw))) }
    }

    /// The reverse of [`isend_as`](Self::isend_as). `None` stands for any rank, or any tag.
    ///
    /// # Safety
    ///
    /// Nothing else may use `records` while the request lasts. Every message that can match must
    /// consist of at most as many whole, valid elements of the same kind.
    #[inline]
    pub(crate) unsafe fn irecv<'a>(
        &self,
        mut records: RecordsMut,
        datatype: Option<&Datatype>,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Request<'a>> {
        let (len, element) = count_and_type(records.len(), records.element(), datatype)?;
        let (start, (from, tag)) =
            (records.as_mut_ptr().cast(), or_wildcards(from.into(), tag.into()));
        // SAFETY: the count and the type cover exactly the records, which the request has to itself.
        unsafe {
            Request::start(|raw| call!(MPI_Irecv(start, len, element, from, tag, self.raw(), raw)))
        }
        .map(Request::of_receive)
    }

    /// [`irecv`](Self::irecv) of plain bytes.
    #[inline]
    pub(crate) fn irecv_bytes<'a>(
        &self,
        bytes: &'a mut [u8],
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Request<'a>> {
        // SAFETY: the bytes stay borrowed by the request, and whatever MPI writes is valid.
        unsafe { self.irecv(RecordsMut::bytes(bytes, 1), None, from, tag) }
    }

    /// The first message that such a receive would match, if one has come.
    #[inline]
    pub(crate) fn iprobe(
        &self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Option<Status>> {
        ready()?;
        let (from, tag) = or_wildcards(from.into(), tag.into());
        let (mut has_come, mut status) = (0, Status::empty());
        // SAFETY: MPI is running, and both results have a place.
        unsafe { call!(MPI_Iprobe(from, tag, self.raw(), &mut has_come, status.as_mut_ptr())) }?;
        Ok((has_come != 0).then_some(status))
    }

    /// Starts a barrier. Collective.
    pub(crate) fn ibarrier(&self) -> Result<Request<'static>> {
        // SAFETY: a barrier has no buffers.
        unsafe { Request::start(|raw| call!(MPI_Ibarrier(self.raw(), raw))) }
    }
}

#[inline]
fn or_wildcards(from: Option<Rank>, tag: Option<i32>) -> (Rank, i32) {
    // SAFETY: these are constants.
    unsafe { (from.unwrap_or(ffi::RSMPI_ANY_SOURCE), tag.unwrap_or(ffi::RSMPI_ANY_TAG)) }
}

/// How MPI is told of `len` elements: by the `datatype` of one, or else as bytes.
#[inline]
fn count_and_type(
    len: usize,
    element: Element,
    datatype: Option<&Datatype>,
) -> Result<(i32, ffi::MPI_Datatype)> {
    let bytes = len * element.size();
    ensure!(bytes <= i32::MAX as usize, Limit, "{bytes} bytes are too many for one MPI message");
    Ok(match datatype {
        Some(datatype) => (len as i32, datatype.raw()),
        None => (bytes as i32, u8::equivalent_datatype().as_raw()),
    })
}

//! MPI's non-blocking sends, receives and probes of bytes, and its non-blocking barrier.

use mpi::{Rank, ffi};

use super::communicator::Comm;
use super::request::{Request, Status};
use super::runtime::{call, ready};
use crate::error::{Result, error};
use crate::records::{Records, RecordsMut};

impl Comm {
    /// Starts to send the bytes of `records`, padding included.
    #[inline]
    pub(crate) fn isend<'a>(
        &self,
        records: Records<'a>,
        to: Rank,
        tag: i32,
    ) -> Result<Request<'a>> {
        self.start_send(records, to, tag, false)
    }

    /// [`isend`](Self::isend) that is complete only once a receive has matched it.
    #[inline]
    pub(crate) fn issend<'a>(
        &self,
        records: Records<'a>,
        to: Rank,
        tag: i32,
    ) -> Result<Request<'a>> {
        self.start_send(records, to, tag, true)
    }

    #[inline]
    fn start_send<'a>(
        &self,
        records: Records<'a>,
        to: Rank,
        tag: i32,
        is_synchronous: bool,
    ) -> Result<Request<'a>> {
        let (start, len, comm) = (records.as_ptr().cast(), count(records.byte_len())?, self.raw());
        // SAFETY: the records are `len` bytes that are borrowed for `'a`.
        unsafe {
            Request::start(|raw| match is_synchronous {
                true => call!(MPI_Issend(start, len, ffi::RSMPI_UINT8_T, to, tag, comm, raw)),
                false => call!(MPI_Isend(start, len, ffi::RSMPI_UINT8_T, to, tag, comm, raw)),
            })
        }
    }

    /// Starts to receive at most the bytes of `records`. `None` stands for any rank, or any tag.
    ///
    /// # Safety
    ///
    /// Every message that can match must consist of whole, valid elements of the same kind.
    #[inline]
    pub(crate) unsafe fn irecv<'a>(
        &self,
        mut records: RecordsMut<'a>,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Request<'a>> {
        let (start, len) = (records.as_mut_ptr().cast(), count(records.byte_len())?);
        let (from, tag) = or_wildcards(from.into(), tag.into());
        // SAFETY: the records are `len` bytes that are borrowed exclusively for `'a`.
        unsafe {
            Request::start(|raw| {
                call!(MPI_Irecv(start, len, ffi::RSMPI_UINT8_T, from, tag, self.raw(), raw))
            })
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
        // SAFETY: whatever MPI writes is a valid byte.
        unsafe { self.irecv(RecordsMut::bytes(bytes, 1), from, tag) }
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

#[inline]
fn count(bytes: usize) -> Result<i32> {
    bytes.try_into().map_err(|_| error!(Limit, "{bytes} bytes are too many for one MPI message"))
}

//! A cube with one ghost all round, exchanged with plain MPI calls.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr;

use h5mpi_suite::shapes::Sample;
use mpi::datatype::UserDatatype;
use mpi::ffi;
use mpi::raw::FromRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// One of two cubes that meet in a ring along `axis`.
pub struct Block<T> {
    pub cells: Vec<T>,
    pub axis: usize,
    side: usize,
    peer: c_int,
    /// Of the planes in `planes`.
    subarrays: [UserDatatype; 4],
    buffers: [Vec<T>; 4],
}

/// The low and high planes to send, and then the high and low ghosts where the peer's go.
fn planes(side: usize) -> [usize; 4] {
    [1, side, side + 1, 0]
}

impl<T: Sample + Equivalence> Block<T> {
    pub fn new(world: &SimpleCommunicator, side: usize, axis: usize) -> Self {
        let mut cells = vec![T::default(); (side + 2).pow(3)];
        fill(world, &mut cells, side, axis);
        let subarrays = planes(side).map(|plane| subarray::<T>(side, axis, plane));
        let buffers = [(); 4].map(|()| vec![T::sample(1); side * side]);
        Self { cells, axis, side, peer: 1 - world.rank(), subarrays, buffers }
    }

    pub fn clear_ghosts(&mut self) {
        for plane in [0, self.side + 1] {
            each_cell(self.side, self.axis, plane, |at| self.cells[at] = T::default());
        }
    }

    pub fn exchange_subarrays(&mut self) {
        let cells = self.cells.as_mut_ptr().cast();
        // SAFETY: the four datatypes are separate parts of the cube.
        unsafe { swap(self.peer, self.subarrays.each_ref().map(|part| (cells, 1, part.as_raw()))) };
    }

    /// Copies faces line by line, or cell by cell across the last axis, and sends them as bytes.
    pub fn exchange_packed(&mut self) {
        let (side, axis, planes) = (self.side, self.axis, planes(self.side));
        for (plane, buffer) in planes.iter().zip(&mut self.buffers).take(2) {
            for (row, line) in buffer.chunks_exact_mut(side).enumerate() {
                let from = &self.cells[line_start(side, axis, *plane, row)..];
                if axis == 2 {
                    line.iter_mut().zip(from.chunks(side + 2)).for_each(|(to, from)| *to = from[0]);
                } else {
                    line.copy_from_slice(&from[..side]);
                }
            }
        }
        // SAFETY: each buffer is so many bytes.
        unsafe {
            let len = (side * side * size_of::<T>()) as c_int;
            let buffers = self.buffers.each_mut();
            swap(self.peer, buffers.map(|it| (it.as_mut_ptr().cast(), len, ffi::RSMPI_UINT8_T)));
        }
        for (plane, buffer) in planes.iter().zip(&self.buffers).skip(2) {
            for (row, line) in buffer.chunks_exact(side).enumerate() {
                let to = &mut self.cells[line_start(side, axis, *plane, row)..];
                if axis == 2 {
                    to.chunks_mut(side + 2).zip(line).for_each(|(to, from)| to[0] = *from);
                } else {
                    to[..side].copy_from_slice(line);
                }
            }
        }
    }
}

/// Sends the first two buffers, and receives the peer's into the last two.
unsafe fn swap(peer: c_int, buffers: [(*mut c_void, c_int, ffi::MPI_Datatype); 4]) {
    // SAFETY: the caller vouches for the buffers, and all four requests end here.
    unsafe {
        let mut requests = [ffi::RSMPI_REQUEST_NULL; 4];
        for (index, (start, count, datatype)) in buffers.into_iter().enumerate().rev() {
            let (tag, world) = (index as c_int % 2, ffi::RSMPI_COMM_WORLD);
            match index {
                2.. => {
                    ffi::MPI_Irecv(start, count, datatype, peer, tag, world, &mut requests[index])
                }
                _ => ffi::MPI_Isend(start, count, datatype, peer, tag, world, &mut requests[index]),
            };
        }
        ffi::MPI_Waitall(4, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
    }
}

/// Sends `outgoing` to the other rank and receives `incoming`, both as bytes, and works meanwhile.
pub fn swap_bytes<T: Copy>(
    world: &SimpleCommunicator,
    outgoing: &[T],
    incoming: &mut [T],
    work: impl FnOnce(),
) {
    let (peer, [sent, expected]) = (1 - world.rank(), [outgoing, incoming].map(size_of_val));
    // SAFETY: each buffer is so many bytes, and both requests end here.
    unsafe {
        let (byte, comm, mut requests) =
            (ffi::RSMPI_UINT8_T, world.as_raw(), [ffi::RSMPI_REQUEST_NULL; 2]);
        ffi::MPI_Irecv(
            incoming.as_mut_ptr().cast(),
            expected as _,
            byte,
            peer,
            0,
            comm,
            &mut requests[0],
        );
        ffi::MPI_Isend(outgoing.as_ptr().cast(), sent as _, byte, peer, 0, comm, &mut requests[1]);
        work();
        ffi::MPI_Waitall(2, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
    }
}

fn subarray<T: Equivalence>(side: usize, axis: usize, plane: usize) -> UserDatatype {
    let (mut part, mut start) = ([side as c_int; 3], [1; 3]);
    (part[axis], start[axis]) = (1, plane as c_int);
    let (whole, order) = ([side as c_int + 2; 3], ffi::MPI_ORDER_C as c_int);
    let record = T::equivalent_datatype();
    // SAFETY: each list has three numbers, and the new datatype has one owner.
    unsafe {
        let [whole, part, start] = [&whole, &part, &start].map(|list| ptr::from_ref(list).cast());
        let mut raw = ffi::RSMPI_DATATYPE_NULL;
        ffi::MPI_Type_create_subarray(3, whole, part, start, order, record.as_raw(), &mut raw);
        ffi::MPI_Type_commit(&mut raw);
        UserDatatype::from_raw(raw)
    }
}

#[inline]
fn line_start(side: usize, axis: usize, plane: usize, row: usize) -> usize {
    let [i, j, k] = [[plane, row + 1, 1], [row + 1, plane, 1], [row + 1, 1, plane]][axis];
    (i * (side + 2) + j) * (side + 2) + k
}

#[inline]
fn each_cell(side: usize, axis: usize, plane: usize, mut visit: impl FnMut(usize)) {
    let step = if axis == 2 { side + 2 } else { 1 };
    for start in (0..side).map(|row| line_start(side, axis, plane, row)) {
        (0..side).for_each(|index| visit(start + index * step));
    }
}

/// Gives every cell to be sent a value of its own.
pub fn fill<T: Sample>(world: &SimpleCommunicator, cells: &mut [T], side: usize, axis: usize) {
    cells.fill(T::sample(0));
    for plane in [1, side] {
        each_cell(side, axis, plane, |at| cells[at] = T::sample(2 * at + world.rank() as usize));
    }
}

pub fn rewrite_faces<T: Sample>(cells: &mut [T], side: usize, axis: usize) {
    for plane in [1, side] {
        each_cell(side, axis, plane, |at| cells[at] = black_box(cells[at]));
    }
}

pub fn check<T: Sample>(world: &SimpleCommunicator, cells: &[T], side: usize, axis: usize) {
    let (peer, across) = (1 - world.rank() as usize, side * (side + 2).pow(2 - axis as u32));
    each_cell(side, axis, 0, |at| assert_eq!(cells[at], T::sample(2 * (at + across) + peer)));
    each_cell(side, axis, side + 1, |at| {
        assert_eq!(cells[at], T::sample(2 * (at - across) + peer))
    });
}

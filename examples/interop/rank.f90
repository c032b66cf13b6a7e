! The Fortran rank. See ring.rs for what each rank does.
program fortran_rank
  use mpi_f08
  use hdf5
  use tracker
  implicit none

  integer, parameter :: tracks = 5
  type(Track), target :: passed(tracks), stored(tracks)
  type(MPI_Datatype) :: datatype
  type(c_ptr) :: buffer
  integer(hid_t) :: file, dataset, memory_type
  integer :: rank, ranks, status, i
  character(4096) :: path

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  datatype = Track_mpi_type()
  call MPI_Recv(passed, tracks, datatype, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)

  call get_command_argument(1, path)
  call h5open_f(status)
  call h5fopen_f(trim(path), H5F_ACC_RDONLY_F, file, status)
  call h5dopen_f(file, 'tracks', dataset, status)
  memory_type = Track_hdf5_type()
  buffer = c_loc(stored)
  call h5dread_f(dataset, memory_type, buffer, status)
  if (status < 0) call MPI_Abort(MPI_COMM_WORLD, 1)
  call h5tclose_f(memory_type, status)
  call h5dclose_f(dataset, status)
  call h5fclose_f(file, status)
  call h5close_f(status)
  call MPI_Send(stored, tracks, datatype, 0, 0, MPI_COMM_WORLD)

  ! Indices start at 1, and come in the opposite order.
  do i = 1, tracks
    associate (one => passed(i))
      one%species = Species_Pion
      one%hits(2)%pos(3) = one%hits(2)%pos(3) + one%covariance(1, 2) + one%Track_ID
      one%fitted = .not. one%fitted
      one%route(rank + 1) = 'F'
    end associate
  end do
  call MPI_Send(passed, tracks, datatype, mod(rank + 1, ranks), 0, MPI_COMM_WORLD)

  call MPI_Type_free(datatype)
  call MPI_Finalize()
end program

program send
  use mpi_f08
  use hdf5
  use hard
  implicit none

  type(Kinds), target :: all_kinds
  type(Names), target :: all_names
  integer(hid_t) :: file
  integer :: status
  character(4096) :: path

  call MPI_Init()
  call h5open_f(status)
  call get_command_argument(1, path)
  call h5fcreate_f(trim(path), H5F_ACC_TRUNC_F, file, status)
  call show('Kinds', int(c_sizeof(all_kinds)), Kinds_mpi_type(), Kinds_hdf5_type())
  call show('Names', int(c_sizeof(all_names)), Names_mpi_type(), Names_hdf5_type())
  call h5fclose_f(file, status)

  ! The compiler must have put the components where the HDF5 types say.
  call expect(Kinds_hdf5_type(), 'flag', c_loc(all_kinds), c_loc(all_kinds%flag))
  call expect(Kinds_hdf5_type(), 'names', c_loc(all_kinds), c_loc(all_kinds%names))
  call expect(Kinds_hdf5_type(), 'few', c_loc(all_kinds), c_loc(all_kinds%few))
  call expect(Kinds_hdf5_type(), 'aligned', c_loc(all_kinds), c_loc(all_kinds%aligned))
  call expect(Names_hdf5_type(), 'Serial_number', c_loc(all_names), c_loc(all_names%Serial_number))
  call expect(Names_hdf5_type(), '2x2', c_loc(all_names), c_loc(all_names%x_2x2))
  if (any(shape(all_kinds%names) /= [5, 3, 2])) error stop 'shape'
  call MPI_Finalize()

contains

  subroutine show(name, record_size, datatype, id)
    character(*), intent(in) :: name
    integer, intent(in) :: record_size
    type(MPI_Datatype), intent(in) :: datatype
    integer(hid_t), intent(in) :: id
    integer(c_int8_t) :: bytes(2 * record_size)
    integer :: i
    bytes = [(int(mod(i, 101), c_int8_t), i = 0, size(bytes) - 1)]
    call MPI_Send(bytes, 2, datatype, 0, 0, MPI_COMM_WORLD)
    call h5tcommit_f(file, name, id, status)
    if (status < 0) error stop 'commit'
    call h5tclose_f(id, status)
  end subroutine

  subroutine expect(id, name, record, component)
    integer(hid_t), intent(in) :: id
    character(*), intent(in) :: name
    type(c_ptr), intent(in) :: record, component
    integer(size_t) :: offset
    integer :: member
    call h5tget_member_index_f(id, name, member, status)
    call h5tget_member_offset_f(id, member, offset, status)
    if (transfer(component, 0_c_intptr_t) - transfer(record, 0_c_intptr_t) /= offset) then
      error stop 'offset'
    end if
  end subroutine
end program

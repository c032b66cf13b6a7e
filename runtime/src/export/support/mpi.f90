module MODULE_mpi_support
  use mpi_f08
  implicit none
  private
  public :: h5mpi_struct
contains
  ! Frees the parts that are not MPI's own.
  function h5mpi_struct(lens, offsets, parts, bytes) result(datatype)
    integer, intent(in) :: lens(:), offsets(:), bytes
    type(MPI_Datatype), intent(inout) :: parts(:)
    type(MPI_Datatype) :: datatype, loose
    integer :: i, integers, addresses, datatypes, combiner
    call MPI_Type_create_struct(size(parts), lens, int(offsets, MPI_ADDRESS_KIND), parts, loose)
    call MPI_Type_create_resized(loose, 0_MPI_ADDRESS_KIND, int(bytes, MPI_ADDRESS_KIND), datatype)
    call MPI_Type_commit(datatype)
    call MPI_Type_free(loose)
    do i = 1, size(parts)
      call MPI_Type_get_envelope(parts(i), integers, addresses, datatypes, combiner)
      if (combiner /= MPI_COMBINER_NAMED) call MPI_Type_free(parts(i))
    end do
  end function
end module

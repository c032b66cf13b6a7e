! After a failure a type is closed and negative. These all close the parts that they take.
module MODULE_hdf5_support
  use, intrinsic :: iso_c_binding
  use hdf5
  implicit none
  private
  public :: h5mpi_copy, h5mpi_compound, h5mpi_member, h5mpi_enum, h5mpi_label, h5mpi_array
  public :: h5mpi_bool, h5mpi_f16, h5mpi_complex, h5mpi_text
contains
  subroutine check(id, status)
    integer(hid_t), intent(inout) :: id
    integer, intent(in) :: status
    integer :: ignored
    if (status >= 0 .or. id < 0) return
    call h5tclose_f(id, ignored)
    id = -1
  end subroutine

  integer(hid_t) function h5mpi_copy(predefined) result(id)
    integer(hid_t), intent(in) :: predefined
    integer :: status
    call h5tcopy_f(predefined, id, status)
    if (status < 0) id = -1
  end function

  integer(hid_t) function h5mpi_compound(bytes) result(id)
    integer, intent(in) :: bytes
    integer :: status
    call h5tcreate_f(H5T_COMPOUND_F, int(bytes, size_t), id, status)
    if (status < 0) id = -1
  end function

  subroutine h5mpi_member(id, name, offset, part)
    integer(hid_t), intent(inout) :: id
    character(*), intent(in) :: name
    integer, intent(in) :: offset
    integer(hid_t), intent(in) :: part
    integer :: status
    call h5tinsert_f(id, name, int(offset, size_t), part, status)
    call check(id, status)
    call h5tclose_f(part, status)
  end subroutine

  integer(hid_t) function h5mpi_enum(predefined) result(id)
    integer(hid_t), intent(in) :: predefined
    integer :: status
    call h5tenum_create_f(predefined, id, status)
    if (status < 0) id = -1
  end function

  subroutine h5mpi_label(id, name, value)
    integer(hid_t), intent(inout) :: id
    character(*), intent(in) :: name
    type(c_ptr), value :: value
    integer :: status
    call h5tenum_insert_f(id, name, value, status)
    call check(id, status)
  end subroutine

  integer(hid_t) function h5mpi_array(part, dims) result(id)
    integer(hid_t), intent(in) :: part
    integer, intent(in) :: dims(:)
    integer :: status
    call h5tarray_create_f(part, size(dims), int(dims, hsize_t), id, status)
    if (status < 0) id = -1
    call h5tclose_f(part, status)
  end function

  integer(hid_t) function h5mpi_bool() result(id)
    integer(c_int8_t), target :: values(2)
    values = [0_c_int8_t, 1_c_int8_t]
    id = h5mpi_enum(H5T_STD_I8ORDER)
    call h5mpi_label(id, 'FALSE', c_loc(values(1)))
    call h5mpi_label(id, 'TRUE', c_loc(values(2)))
  end function

  integer(hid_t) function h5mpi_f16() result(id)
    integer :: status
    id = h5mpi_copy(H5T_IEEE_F32ORDER)
    call h5tset_fields_f(id, 15_size_t, 10_size_t, 5_size_t, 0_size_t, 10_size_t, status)
    call check(id, status)
    call h5tset_size_f(id, 2_size_t, status)
    call check(id, status)
    call h5tset_ebias_f(id, 15_size_t, status)
    call check(id, status)
  end function

  integer(hid_t) function h5mpi_complex(predefined, bytes) result(id)
    integer(hid_t), intent(in) :: predefined
    integer, intent(in) :: bytes
    id = h5mpi_compound(2 * bytes)
    call h5mpi_member(id, 'r', 0, h5mpi_copy(predefined))
    call h5mpi_member(id, 'i', bytes, h5mpi_copy(predefined))
  end function

  integer(hid_t) function h5mpi_text(bytes) result(id)
    integer, intent(in) :: bytes
    integer :: status
    id = h5mpi_copy(H5T_C_S1)
    call h5tset_cset_f(id, H5T_CSET_UTF8_F, status)
    call check(id, status)
    call h5tset_strpad_f(id, H5T_STR_NULLPAD_F, status)
    call check(id, status)
    call h5tset_size_f(id, int(bytes, size_t), status)
    call check(id, status)
  end function
end module

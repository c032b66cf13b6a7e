! Checks ours.bin with stream access, and writes the same hits in big-endian order.
program hits
  use iso_fortran_env, only: int8, int32, real64, iostat_end
  implicit none
  type :: hit
    integer(int8) :: layer
    real(real64) :: pos(2)
    integer(int32) :: id
  end type
  type(hit) :: found(0:7), more
  integer :: file, row, status

  open(newunit=file, file='ours.bin', access='stream', status='old')
  read(file) found
  read(file, iostat=status) more
  if (status /= iostat_end) error stop 'too long'
  close(file)
  do row = 0, 7
    if (found(row)%layer /= row .or. found(row)%id /= 1000 * row) error stop 'wrong integer'
    if (any(found(row)%pos /= [row + 0.5_real64, real(-row, real64)])) error stop 'wrong real'
  end do

  open(newunit=file, file='fortran.bin', access='stream', convert='big_endian')
  write(file) found
  close(file)
end program

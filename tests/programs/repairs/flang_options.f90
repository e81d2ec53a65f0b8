! What stock flang refuses to compile, a name that it garbles, and one that it leaves out.
! ENV: LIBOMPTARGET_INFO=32
! STDERR: Copying data from device to host.*Name=squares$
! STDERR: Copying data from device to host.*Name=quotient$
program flang_options
  use, intrinsic :: ieee_arithmetic
  implicit none
  complex(8) :: divisor = (0, 2), quotient
  integer :: n = 4, squares(1)

  !$omp target firstprivate(n) map(to:divisor) map(from:quotient)
  quotient = cmplx(n, 0, 8) / divisor
  squares(1) = n * n
  !$omp end target
  if (ieee_is_nan(real(quotient)) .or. quotient /= (0, -2)) error stop 'wrong quotient'
  if (squares(1) /= 16) error stop 'wrong square'
end program

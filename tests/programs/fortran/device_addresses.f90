! `use_device_addr` on each kind of array, with and without `has_device_addr` on the kernels inside.
! OPT: -O0 -O2
program device_addresses
  use iso_c_binding
  use omp_lib
  implicit none
  integer, allocatable, target :: a(:), b(:), part(:)
  integer, pointer :: p(:)
  type(c_ptr) :: mapped
  integer :: i

  allocate (a(64), b(-1:62), part(64), source=1)
  !$omp target data map(a, b) map(to:part(9:16))
  call explicit_shape(64, a)
  call assumed_shape(a)

  mapped = omp_get_mapped_ptr(c_loc(b), omp_get_default_device())
  p => b
  !$omp target data use_device_addr(b, p)
  if (.not. c_associated(c_loc(b), mapped) .or. lbound(b, 1) /= -1) error stop 'allocatable'
  if (.not. c_associated(c_loc(p(-1)), mapped)) error stop 'pointer'
  !$omp target teams distribute parallel do
  do i = 1, 62
    b(i) = b(i) + 2 * i
  end do
  !$omp target has_device_addr(b)
  b(-1) = 9
  !$omp end target
  !$omp end target data
  if (c_associated(c_loc(b), mapped)) error stop 'after'

  !$omp target data use_device_addr(b) if (size(a) == 0)
  if (c_associated(c_loc(b), mapped)) error stop 'if'
  !$omp end target data

  mapped = omp_get_mapped_ptr(c_loc(part(9)), omp_get_default_device())
  !$omp target data use_device_addr(part(9:16))
  if (.not. c_associated(c_loc(part(9)), mapped)) error stop 'section'
  !$omp end target data
  !$omp end target data
  if (a(7) /= 8 .or. b(7) /= 15 .or. b(-1) /= 9) error stop 'values'
contains
  subroutine explicit_shape(n, x)
    integer :: n, x(n), j
    !$omp target data use_device_addr(x)
    !$omp target teams distribute parallel do
    do j = 1, n
      x(j) = x(j) + j
    end do
    !$omp end target data
  end subroutine

  subroutine assumed_shape(x)
    integer, target :: x(:)
    type(c_ptr) :: wanted
    wanted = omp_get_mapped_ptr(c_loc(x), omp_get_default_device())
    !$omp target data use_device_addr(x)
    if (.not. c_associated(c_loc(x), wanted) .or. size(x) /= 64) error stop 'assumed shape'
    !$omp end target data
  end subroutine
end program

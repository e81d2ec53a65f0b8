module numbers
  use, intrinsic :: ieee_arithmetic
end module

subroutine twice(values, count) bind(c)
  use numbers
  integer, value :: count
  real(8) :: values(count)
  !$omp target teams distribute parallel do map(values)
  do i = 1, count
    if (.not. ieee_is_nan(values(i))) values(i) = 2 * values(i)
  end do
  print *, all(ieee_is_normal(values))
  flush (6)
end subroutine

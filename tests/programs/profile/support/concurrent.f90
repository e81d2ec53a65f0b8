! flang maps these arrays implicitly, and gives them no names.
program p
  real(8), allocatable :: a(:), b(:), c(:)
  integer :: i, k
  allocate (a(4096), b(4096), c(4096))
  call random_number(a); call random_number(b); c = 0
  do k = 1, 10
    do concurrent (i = 1:4096)
      c(i) = c(i) + a(i) * b(i)
    end do
  end do
  print *, c(1) > 0
end program

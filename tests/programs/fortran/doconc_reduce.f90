! The scalars that a `do concurrent` kernel gives back.
! FLAGS: -fdo-concurrent-to-openmp=device
program doconc_reduce
  implicit none
  real(8) :: a(100), b(100), s, least, t
  integer :: i, place, h(2)
  a = 1; a(42) = -1; s = 2; least = 0; place = 0; h = 0
  do concurrent (i = 1:100) reduce(+:s, h) reduce(min:least)
    s = s + a(i)
    least = min(least, a(i))
    h(mod(i, 2) + 1) = h(mod(i, 2) + 1) + i
  end do
  if (s /= 100 .or. least /= -1 .or. any(h /= [2550, 2500])) error stop 'reduce'

  do concurrent (i = 1:100)
    t = 2 * a(i)
    if (t < 0) place = i
    b(i) = t + i
  end do
  if (place /= 42) error stop 'one iteration assigns'
  if (any(b /= 2 * a + [(i, i=1, 100)])) error stop 'temporary'
end program

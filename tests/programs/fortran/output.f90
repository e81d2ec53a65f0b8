! A kernel prints what flang's own runtime does; the .out file is this program's output on the host.
!
! RUN: print
!
! RUN: stop
! ARGS: stop
! STATUS: failure
! STDERR: ^ to stderr$
! STDERR: Fortran ERROR STOP: too hot \(team 0, thread 0\)
program output
  use iso_fortran_env, only: error_unit
  implicit none
  real(8) :: d(4)
  integer :: i, arguments
  d = [0.5d0, 123456.789d0, 1d-7, -1d22]
  arguments = command_argument_count()
  !$omp target map(to:d, arguments)
  if (arguments > 0) then
    write (error_unit, *) 'to stderr'
    error stop 'too hot'
  end if
  print *, 'n =', 42, -7_8, .true., 'ab', 'cd', 1.5, 0.1, 100., 0., 1e10, 0.05, 123456.7,1234567.
  print *, d, (1.0, -2.5), 1d15, 1d16, 0.01d0
  print *, (i*1000, i=1,30)
  print *
  print '(a, i4, i0, 1x, i5.3, l2, a3, a6)', 'x', 12, -3, 7, .false., 'abcdef', 'ab'
  print '(2(f8.3, ","), f0.2, f4.2, f3.2, i2, f0.2)', d(1:2), 2.5, -0.25, 0.25, 123, 0.25
  print '(e12.4, es12.3, d10.2, es12.3e3, g12.4, g12.4, g0, 1x, g0, e12.4)', d(2), d(3), d(1), d(4), d(1), d(2), 5, 0.5d0, 0.0
  print '("row", 2i3, /, ''it''''s'', :, " never")', 1, 2
  print '("v", (2i3))', 1, 2, 3, 4, 5
  print '(*(i0, :, ", "))', 1, 2, 3
  print '(z4, z4.4, b5, o3, t20, a, 2f5.1)', 255, 255, 5, 8, 'tab', (1.0, 2.0)
  print '(1pe12.4, 1p, g12.3, g12.3, 2pe12.4, -1pe12.4, 2pf8.2, 0pf8.2, es8.0)', d(2), d(3), d(1), d(2), d(2), d(1), d(1), d(2)
  print '(z8, z3, o12, i3.0, "abcdef", tl4, "X", tr5, g0.4, 1x, g0.3)', -1, -2_1, -1, 0, d(1), d(2)
  write (*, '(a, 2x)', advance='no') 'no'
  write (*, '(a, $)') 'break'
  flush (6)
  write (*, '(i2)', iostat=i) 1
  !$omp end target
end program

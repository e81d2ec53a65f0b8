! DEVICES: amdgpu
! flang 22 cannot pass a complex number by value on NVPTX.
program complex_maths
  implicit none
  complex(8) :: large, z, got(8), want(8)
  complex :: small, got_single(4), want_single(4)
  large = (3d300, -4d300)
  small = (5, 12)
  z = (0.5d0, -1.25d0)
  call evaluate(z, want, want_single)
  !$omp target map(large, small, z, got, got_single)
  large = abs(large)
  small = abs(small / (0, 1))
  call evaluate(z, got, got_single)
  !$omp end target
  if (abs(large - 5d300) > 1d286 .or. small /= 13) error stop 'magnitude'
  if (.not. all(abs(got - want) < 1d-14 * abs(want))) error stop 'double precision'
  if (.not. all(abs(got_single - want_single) < 1e-6 * abs(want_single))) error stop 'single precision'
contains
  subroutine evaluate(z, y, single)
    !$omp declare target
    complex(8), intent(in) :: z
    complex(8), intent(out) :: y(8)
    complex, intent(out) :: single(4)
    complex :: c
    c = z
    y = [exp(z), log(z), sqrt(z), sin(z), tanh(z), acos(z), cosh(z), z**z]
    single = [exp(c), sinh(c), atan(c), c / conjg(c)]
  end subroutine
end program

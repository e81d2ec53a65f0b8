! Allocatables, derived types, collapse, reductions, array intrinsics and maths in kernels.
! OPT: -O0 -O2
! FLAGS: -latomic
module particles
  implicit none
  type :: particle
    real(8) :: position(3), mass
    integer :: id
  end type
contains
  pure function momentum(p, speed)
    !$omp declare target
    type(particle), intent(in) :: p
    real(8), intent(in) :: speed
    real(8) :: momentum
    momentum = p%mass * speed
  end function

  integer function from_scratch(n)
    !$omp declare target
    integer, intent(in) :: n
    integer, allocatable :: scratch(:, :), grown(:)
    integer, pointer :: view(:)
    allocate (scratch(-1:1, n), view(n))
    scratch = 3
    view = [10, 20]
    scratch(0, :) = view
    grown = scratch(:, 1)
    grown = [grown, 1]
    from_scratch = sum(scratch) + lbound(scratch, 1) + size(grown) - 4
    deallocate (scratch, view)
    if (allocated(scratch) .or. associated(view)) from_scratch = 0
  end function

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine
end module

program data
  use omp_lib
  use particles
  implicit none
  call loops(37, 53)
  call derived_types(100)
  call arrays(10)
  call maths(0.5d0, 3)
contains
  subroutine loops(m, n)
    integer, intent(in) :: m, n
    real(8), allocatable :: a(:, :)
    real(8) :: total, rows(n)
    integer :: i, j, largest, threads
    integer(8) :: k, odd
    complex(8) :: pair
    allocate (a(0:m - 1, n))
    total = 1
    largest = 0
    !$omp target teams distribute parallel do collapse(2) reduction(+:total) reduction(max:largest) map(from:a)
    do j = 1, n
      do i = 0, m - 1
        a(i, j) = i + j * m
        total = total + a(i, j)
        largest = max(largest, i * j)
      end do
    end do
    call expect(total == 1 + sum(a) .and. a(m - 1, n) == m - 1 + n * m, 'collapse')
    call expect(largest == (m - 1) * n, 'max')

    !$omp target teams distribute map(a)
    do j = n, 1, -2
      !$omp parallel do
      do i = 0, m - 1
        a(i, j) = -a(i, j)
      end do
    end do
    call expect(count(a < 0) == m * ((n + 1) / 2), 'distribute')

    !$omp target teams distribute num_teams(4) dist_schedule(static) map(from:rows)
    do j = 1, n
      rows(j) = omp_get_team_num()
    end do
    call expect(all(rows(2:) >= rows(:n - 1)) .and. rows(n) == 3, 'one block for each team')

    odd = 0
    !$omp target parallel do num_threads(45) schedule(static, 7) reduction(+:odd) map(threads)
    do k = huge(k) - 999, huge(k) - 1, 2
      odd = odd + 1
      if (k == huge(k) - 1) threads = omp_get_num_threads()
    end do
    call expect(odd == 500 .and. threads == 45, 'team of 45')

    !$omp target teams distribute map(to:a) map(from:rows)
    do j = 1, n
      rows(j) = sum(a(:, j))
    end do
    call expect(all(rows == sum(a, dim=1)), 'rows')

    !$omp target teams distribute private(total, largest) map(to:a) map(from:rows)
    do j = 1, n
      total = 1
      largest = 0
      !$omp parallel do reduction(+:total) reduction(max:largest)
      do i = 0, m - 1
        total = total + a(i, j)
        largest = max(largest, i)
      end do
      rows(j) = total + largest
    end do
    call expect(all(rows == sum(a, dim=1) + m), 'a reduction for each row')

    pair = 0
    !$omp target teams distribute parallel do map(pair)
    do j = 1, 100
      !$omp atomic
      pair = pair + cmplx(1, j, 8)
    end do
    call expect(pair == (100, 5050), 'a complex atomic')
  end subroutine

  subroutine derived_types(n)
    integer, intent(in) :: n
    type(particle), allocatable :: cloud(:), copy(:)
    type(particle) :: p
    real(8) :: total
    integer :: i
    allocate (cloud(n), copy(n))
    total = 0
    !$omp target teams distribute parallel do private(p) reduction(+:total) map(cloud)
    do i = 1, n
      p = particle([1d0, 2d0, real(i, 8)], 2d0, i)
      cloud(i) = p
      total = total + momentum(cloud(i), real(i, 8))
    end do
    !$omp target map(to:cloud) map(from:copy)
    copy(:) = cloud(n:1:-1)
    !$omp end target
    call expect(total == n * (n + 1) .and. copy(1)%position(3) == n .and. copy(n)%id == 1, 'types')
  end subroutine

  subroutine arrays(n)
    integer, intent(in) :: n
    integer, allocatable :: a(:), b(:)
    integer :: i, got(10)
    real :: x(3), size_of_x, product_of(2, 2), square(2, 2)
    character(5) :: word
    a = [(i, i = 1, n)]
    b = a
    x = [2, 3, 6]
    square = reshape([1, 2, 3, 4], [2, 2])
    word = 'ferry'
    !$omp target map(a, b, got, size_of_x, product_of) map(to:x, word, square)
    b = 7
    a(2:n) = a(1:n - 1)
    b(1:n:2) = a(1:5)
    got(1) = from_scratch(2)
    got(2) = product(a, mask=a < 5)
    got(3) = maxval(a) - minval(a)
    got(4) = dot_product(a, b)
    got(5) = count(b == 7)
    got(6) = merge(1, 0, any(a == 9) .and. .not. all(b == 7))
    got(7) = maxloc(b, dim=1)
    got(8) = merge(1, 0, word == 'ferry  ' .and. word > 'fer')
    got(9) = len_trim(word(1:3)) + size(a)
    got(10) = merge(1, 0, allocated(a))
    size_of_x = norm2(x)
    product_of = matmul(square, square)
    !$omp end target
    call expect(all(a == [1, (i, i = 1, n - 1)]) .and. all(b(1:5) == [1, 7, 1, 7, 2]), 'assignment')
    call expect(all(got == [41, 24, 8, dot_product(a, b), 5, 1, 2, 1, 13, 1]), 'intrinsics')
    call expect(size_of_x == 7 .and. all(product_of == matmul(square, square)), 'linear algebra')
  end subroutine

  subroutine maths(x, n)
    real(8), intent(in) :: x
    integer, intent(in) :: n
    real(8) :: got(14), want(14)
    complex(8) :: z
    call evaluate(x, n, want)
    !$omp target map(from:got, z) map(to:x) firstprivate(n)
    call evaluate(x, n, got)
    z = cmplx(x, 2, 8) * cmplx(1, x, 8) / cmplx(0, 1, 8)
    !$omp end target
    call expect(all(abs(got - want) <= 1d-6 * abs(want)), 'maths')
    call expect(abs(z - (2.25d0, 0.5d0)) < 1d-12, 'complex')
  end subroutine

  subroutine evaluate(x, n, y)
    !$omp declare target
    real(8), intent(in) :: x
    integer, intent(in) :: n
    real(8), intent(out) :: y(14)
    y(1) = sin(x)
    y(2) = cos(real(x))
    y(3) = exp(x) + log(x)
    y(4) = sqrt(x)
    y(5) = x**x
    y(6) = x**n
    y(7) = n**n
    y(8) = atan2(x, 2d0)
    y(9) = tanh(x) + erf(x)
    y(10) = mod(-7.25d0, x)
    y(11) = modulo(-7.25d0, x)
    y(12) = nint(x * 7) + floor(-x) + mod(17, n) + modulo(-17, n)
    y(13) = aimag(conjg(cmplx(x, 2, 8)))
    y(14) = sign(x, -1d0) + hypot(x, x)
  end subroutine
end program

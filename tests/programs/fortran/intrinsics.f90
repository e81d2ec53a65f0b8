! Kernels get from each intrinsic what flang's own runtime gives the host. At -O0 flang expands none.
! OPT: -O0
module samples
  implicit none
  type :: ledger
    integer :: len = 0
    real(8) :: values(600) = 0
  end type
contains
  subroutine note(book, values)
    !$omp declare target
    type(ledger), intent(inout) :: book
    real(8), intent(in) :: values(:)
    book%values(book%len + 1:book%len + size(values)) = values
    book%len = book%len + size(values)
  end subroutine

  subroutine note_matrix(book, a)
    !$omp declare target
    type(ledger), intent(inout) :: book
    real(8), intent(in) :: a(:, :)
    call note(book, [real(8) :: shape(a), a])
  end subroutine

  subroutine note_text(book, text)
    !$omp declare target
    type(ledger), intent(inout) :: book
    character(*), intent(in) :: text
    call note(book, [real(8) :: len(text), transfer(text, 0_1, len(text))])
  end subroutine

  subroutine rearranging(book, a, v, n)
    !$omp declare target
    type(ledger), intent(inout) :: book
    real(8), intent(in) :: a(:, :), v(:)
    integer, intent(in) :: n
    call note_matrix(book, transpose(a))
    call note_matrix(book, reshape(a, [n, 2]))
    call note_matrix(book, reshape(v, [n, 4], pad=[8d0, 9d0], order=[2, 1]))
    call note_matrix(book, spread(v, 1, 2))
    call note_matrix(book, spread(v, 2, n))
    call note_matrix(book, cshift(a, [1, -4], 2))
    call note_matrix(book, cshift(a, n, 1))
    call note_matrix(book, eoshift(a, [2, -1], [7d0, 8d0], 2))
    call note(book, [cshift(v, -n), eoshift(v, 2), eoshift(v(5:1:-2), -1, 6d0), spread(v(1), 1, n)])
    call note(book, [pack(a, a > 2), pack(v, v < 0, a(1, :)), pack(v, n < 0)])
    call note_matrix(book, unpack(v, a > 2, -a))
    call note(book, [real(8) :: transfer(v(1:3:2), [n]), transfer(transfer(v(2), [n]), v(1))])
  end subroutine

  subroutine reducing(book, a, v, k)
    !$omp declare target
    type(ledger), intent(inout) :: book
    real(8), intent(in) :: a(:, :), v(:)
    integer, intent(in) :: k(:)
    complex(8) :: z(2), w(2, 2), total(3)
    call note(book, [real(8) :: findloc(a, 3), findloc(k, 6, dim=1, back=.true.), findloc(a, 9d0, dim=2)])
    call note(book, [real(8) :: maxloc(a), minloc(a, dim=1), maxval(a, 2, a < 5), count(a > 2, 1)])
    call note(book, [real(8) :: iall(k), iany(k), iparity(k), sum(int(k, 1)), minval(int(k, 2))])
    call note(book, [norm2(v * 1d200) / 1d200, norm2(a, 2), matmul(a, real(a(1, :))), matmul(v(1:2), a)])
    call note(book, merge(1d0, 0d0, [parity(v > 0), all(a > 1, 1), any(a > 5, 2), dot_product(v > 0, v < 2)]))
    z%re = v(1:2)
    z%im = v(3:4)
    w = spread(z, 1, 2)
    total = [sum(z), product(z), dot_product(z, z(2:1:-1))]
    z = matmul(w, z)
    call note(book, [total%re, total%im, z%re, z%im])
  end subroutine

  subroutine scalars(book, x, n, text)
    !$omp declare target
    type(ledger), intent(inout) :: book
    real(8), intent(in) :: x
    integer, intent(in) :: n
    character(*), intent(in) :: text
    character(:), allocatable :: made
    call note(book, [real(8) :: exponent(x), fraction(x), scale(x, n), set_exponent(x, -n), rrspacing(x)])
    call note(book, [real(8) :: spacing(x), spacing(real(x)), spacing(x - x), nearest(x, 1d0) - x])
    call note(book, [real(8) :: index(text, 'r'), index(text, 'r', .true.), index(text, 'rye'), index(text, '')])
    call note(book, [real(8) :: scan(text, 'yr'), verify(text, ' '), verify(text, ' y', back=.true.)])
    call note_text(book, trim(text) // adjustl(text) // adjustr(text) // repeat(text(3:4), n))
    allocate (character(n) :: made)
    made(:) = 'a'
    call note_text(book, made)
  end subroutine

  subroutine everything(book)
    !$omp declare target
    type(ledger), intent(inout) :: book
    real(8) :: a(2, 3), v(5)
    a = reshape([1, 6, 3, 2, 5, 3], [2, 3])
    v = [1.5, -2., 3.25, 4., -5.]
    call rearranging(book, a, v, 3)
    call reducing(book, a, v, [7, 6, 14, 6])
    call scalars(book, -12.5d0, 3, '  ferry ')
  end subroutine
end module

program intrinsics
  use samples
  implicit none
  type(ledger) :: got, want
  integer :: i
  call everything(want)
  !$omp target map(got)
  call everything(got)
  !$omp end target
  if (got%len /= want%len) error stop 'the results differ in length'
  do i = 1, want%len
    if (.not. abs(got%values(i) - want%values(i)) <= 1d-14 * abs(want%values(i))) print *, i, got%values(i), want%values(i)
  end do
end program

! Both ranks receive first. Each prints its pid before.
module halo
  use mpi_f08
contains
  subroutine exchange(rank)
    integer :: rank, value
    call MPI_Recv(value, 1, MPI_INTEGER, 1 - rank, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  end subroutine
end module

program waits
  use halo
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  print '(i0, 1x, i0)', rank, getpid()
  flush(6)
  call alarm(120, 0)
  call exchange(rank)
end program

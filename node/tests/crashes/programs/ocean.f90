! Dies of a pointer that is not associated.
module ocean
contains
  subroutine advect(field)
    real, pointer, volatile :: field
    field = 1.0 ! at:advect
  end subroutine
end module

program model
  use ocean
  real, pointer, volatile :: field => null()
  call advect(field)
end program

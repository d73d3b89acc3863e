//! Matrices of floats, as calls take and give them.

use libc::c_int;
use ndarray::Array2;

/// Packed rows. The library owns it.
#[repr(C)]
pub struct hz_matrix {
    pub rows: c_int,
    pub columns: c_int,
    pub values: *const f32,
}

#[repr(C)]
struct OwnedMatrix {
    matrix: hz_matrix,
    values: Array2<f32>,
}

impl hz_matrix {
    pub(super) fn of(values: Array2<f32>) -> *mut Self {
        let values =
            if values.is_standard_layout() { values } else { values.as_standard_layout().into_owned() };
        let matrix =
            Self { rows: values.nrows() as c_int, columns: values.ncols() as c_int, values: values.as_ptr() };
        Box::into_raw(Box::new(OwnedMatrix { matrix, values })).cast()
    }
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_matrix_free(matrix: *mut hz_matrix) {
    if !matrix.is_null() {
        drop(unsafe { Box::from_raw(matrix.cast::<OwnedMatrix>()) });
    }
}

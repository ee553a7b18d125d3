//! HDF5 and NetCDF. Programs that probe for a file print these too, so most are only clues.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("hdf5.error", "HDF5-DIAG: Error detected")
            .regex(r"HDF5-DIAG: Error detected in HDF5 \([^)]*\)(?: MPI-process {rank})?")
            .clue(ApplicationError)
            .says("{who} met an HDF5 error")
            .matches("HDF5-DIAG: Error detected in HDF5 (1.14.0) MPI-process 14:"),
        row("hdf5.damaged", "truncated file: eof|file signature not found|bad object header version")
            .error(ApplicationError)
            .unsure()
            .says("{who} read an HDF5 file that is damaged or still being written")
            .matches("OSError: Unable to open file (file signature not found)"),
        row("hdf5.lock", "unable to lock file, errno")
            .clue(StorageError)
            .says("{who} could not lock an HDF5 file")
            .advice(
                "close the file in other processes, or set HDF5_USE_FILE_LOCKING=FALSE on a filesystem \
                 without locks",
            )
            .matches("unable to lock file, errno = 11, error message = 'Resource temporarily unavailable'"),
        row("hdf5.write", "file write failed: |file read failed: ")
            .clue(StorageError)
            .matches("H5FD_sec2_write(): file write failed: time = Sun Mar  1 14:02:11 2026"),
        row("netcdf.error", "NetCDF: ")
            .regex(concat!(
                r"(?-i:NetCDF): (?P<reason>(?:HDF error|Variable not|Invalid|Unknown file|Not a valid",
                r"|Index exceeds|Start\+count|Numeric conv).*)",
            ))
            .clue(ApplicationError)
            .says("{who} met a NetCDF error: {reason}")
            .matches("NetCDF: Variable not found"),
        // No program probes with these calls.
        row("hdf5.transfer", "in H5Dread()|in H5Dwrite()|in H5Fcreate()|in H5Fflush()|in H5Fclose()")
            .regex(r"(?:MPI-process {rank}: )?#000: \S+ line \d+ in (?P<what>H5\w+)\(\)")
            .error(ApplicationError)
            .unsure()
            .body(Body::Follows(1400))
            .says("{who} met an HDF5 error in {what}")
            .matches("  #000: H5D.c line 100 in H5Dread(): can't read data"),
    ]
}

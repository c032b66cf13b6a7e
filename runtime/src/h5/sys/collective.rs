//! Asking parallel HDF5 to move data in a collective call.
#![forbid(unsafe_code)]

use hdf5::dataset::DatasetTransfer;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::H5P_DEFAULT;

use crate::error::Result;

/// The transfer list of collective calls. Calls without one are independent.
pub(crate) struct Collective(DatasetTransfer);

impl Collective {
    pub(crate) fn new() -> Result<Self> {
        let list = &mut DatasetTransfer::build();
        #[cfg(feature = "parallel")]
        list.mpio(hdf5::dataset::MpioTransferMode::Collective);
        Ok(Self(list.finish()?))
    }

    pub(crate) fn list(this: Option<&Self>) -> hid_t {
        this.map_or(H5P_DEFAULT, |this| this.0.id())
    }

    /// An error if the last transfer was an independent one.
    #[cfg(feature = "parallel")]
    pub(crate) fn check_honoured(&self) -> Result<()> {
        crate::error::ensure!(
            self.0.actual_io_mode()? != hdf5::dataset::MpioActualTransferMode::NoCollective,
            Value,
            "H5Pget_mpio_actual_io_mode: expected a collective transfer, got an independent one: {:?}",
            self.0.no_collective_cause()?
        );
        Ok(())
    }

    /// HDF5 falls back to independent calls without a word, so debug builds ask how the last one
    /// moved its rows.
    pub(crate) fn debug_assert_honoured(&self) {
        #[cfg(feature = "parallel")]
        debug_assert!(matches!(
            self.0.actual_io_mode(),
            Ok(hdf5::dataset::MpioActualTransferMode::ChunkCollective
                | hdf5::dataset::MpioActualTransferMode::ContiguousCollective)
        ));
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Registration with libibverbs, when it loads this library.

use std::ffi::{c_void, CStr, OsStr};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io, ptr};

use super::{open, strict};
use crate::ffi::sys::c;
use crate::ffi::sys::object::{create, release};

/// The version of `rdma_user_rxe.h`.
const ABI_VERSION: u32 = 2;
const RELEASE: &str = env!("RDMA_CORE_RELEASE");

/// A table with pointers in it, all to constants.
struct Constant<T>(T);
// SAFETY: Nothing writes to the tables below or through their pointers.
unsafe impl<T> Sync for Constant<T> {}

const fn match_entry(kind: u32, driver_id: u32) -> c::verbs_match_ent {
    c::verbs_match_ent {
        driver_data: ptr::null_mut(),
        u: c::verbs_match_ent__bindgen_ty_1 {
            driver_id: driver_id as u64,
        },
        vendor: 0,
        device: 0,
        kind: kind as u8,
    }
}

static DEVICES: Constant<[c::verbs_match_ent; 2]> = Constant([
    match_entry(c::VERBS_MATCH_DRIVER_ID, c::RDMA_DRIVER_RXE),
    match_entry(c::VERBS_MATCH_SENTINEL, 0),
]);

static PROVIDER: Constant<c::verbs_device_ops> = Constant(c::verbs_device_ops {
    name: c"rxe_rs".as_ptr(),
    match_min_abi_version: ABI_VERSION,
    match_max_abi_version: ABI_VERSION,
    match_table: DEVICES.0.as_ptr(),
    static_providers: ptr::null_mut(),
    match_device: None,
    alloc_context: Some(open::open),
    import_context: Some(open::import),
    alloc_device: Some(alloc_device),
    uninit_device: Some(free_device),
});

/// # Safety
///
/// `device` is a device of any provider.
#[inline(always)]
pub(super) unsafe fn is_ours(device: *mut c::ibv_device) -> bool {
    // SAFETY: Each `ibv_device` is the start of a `verbs_device`.
    let operations = unsafe { (*device.cast::<c::verbs_device>()).ops };
    ptr::eq(operations, &PROVIDER.0)
}

extern "C" fn alloc_device(_: *mut c::verbs_sysfs_dev) -> *mut c::verbs_device {
    create(c::verbs_device::default(), |_| Ok(()))
}

unsafe extern "C" fn free_device(device: *mut c::verbs_device) {
    // SAFETY: libibverbs has dropped its last reference to what `alloc_device` returned.
    unsafe { release(device, 0) };
}

/// The file of the libibverbs in this process. Its name ends with the release of rdma-core.
fn library_file() -> Option<PathBuf> {
    let mut info = c::Dl_info::default();
    // SAFETY: `dladdr` only looks the address up. On success the name is a C string that lasts as
    // long as the library.
    let name = unsafe {
        let found = c::dladdr(c::verbs_register_driver as *const c_void, &mut info) != 0;
        (found && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))?
    };
    fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
}

/// The private structs change between releases even where the symbols keep their version, so the
/// dynamic linker's check is not enough.
extern "C" fn register() {
    let file = library_file().unwrap_or_else(|| "an unknown libibverbs".into());
    let ending = concat!(".", env!("RDMA_CORE_RELEASE"));
    if file.as_os_str().as_bytes().ends_with(ending.as_bytes()) {
        strict::start();
        // SAFETY: The table has this release's layout, and lasts: the library is `nodelete`.
        unsafe { c::verbs_register_driver(&PROVIDER.0) };
    } else {
        _ = writeln!(
            io::stderr(),
            "rxe_rs: this provider was built for rdma-core {RELEASE}, not for {}. \
             It stays unused until it is rebuilt.",
            file.display()
        );
    }
}

#[used]
#[link_section = ".init_array"]
static CONSTRUCTOR: extern "C" fn() = register;

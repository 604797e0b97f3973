// SPDX-License-Identifier: GPL-2.0

//! The calling thread's stack, and the files that its code comes from.

use std::ffi::{c_char, CStr};
use std::path::PathBuf;
use std::{env, path, ptr};

use super::c;

const MAX_FRAMES: usize = 32;

/// The innermost first.
pub(crate) fn return_addresses() -> Vec<usize> {
    let mut frames = [ptr::null_mut(); MAX_FRAMES];
    // SAFETY: The array has room for so many.
    let count = unsafe { c::backtrace(frames.as_mut_ptr(), MAX_FRAMES as _) };
    let found = frames.iter().take(count as usize);
    found.map(|&frame| frame as usize).collect()
}

pub(crate) struct Place {
    pub(crate) file: PathBuf,
    /// As the file's own tables have it.
    pub(crate) address: usize,
    /// Empty unless the function is exported.
    pub(crate) symbol: String,
}

/// # Safety
///
/// `text` is null or a C string.
unsafe fn owned(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: The caller vouches for it.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}

/// Finds the code at `address`, which is in a function that has not returned yet.
pub(crate) fn locate(address: usize) -> Option<Place> {
    let (mut info, mut map) = (c::Dl_info::default(), ptr::null_mut());
    // SAFETY: `dladdr1` only looks the address up. What it points to lasts while the code is loaded.
    let (name, base, symbol) = unsafe {
        let found = c::dladdr1(address as _, &mut info, &mut map, c::RTLD_DL_LINKMAP as _);
        let map = map.cast::<c::link_map>().as_ref().filter(|_| found != 0)?;
        (owned(map.l_name), map.l_addr, owned(info.dli_sname))
    };
    let file = match name.as_str() {
        "" => env::current_exe(),
        library => path::absolute(library),
    };
    Some(Place {
        file: file.ok()?,
        address: address.wrapping_sub(base as usize),
        symbol,
    })
}

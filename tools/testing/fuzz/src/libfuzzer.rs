// SPDX-License-Identifier: GPL-2.0

//! The call into libFuzzer.

use std::ffi::{c_char, c_int, CString};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::{ptr, slice};

use crate::input::Input;

extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *mut *mut c_char,
        callback: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

static TARGET: OnceLock<fn(&mut Input<'_>)> = OnceLock::new();

/// # Safety
///
/// `bytes` is not null, and is valid for `len` bytes.
unsafe extern "C" fn run_one(bytes: *const u8, len: usize) -> c_int {
    // SAFETY: By the requirement above.
    TARGET.get().unwrap()(&mut Input(unsafe { slice::from_raw_parts(bytes, len) }));
    0
}

/// The first of `arguments` is taken for the name of the program.
pub fn run(arguments: impl Iterator<Item = String>, target: fn(&mut Input<'_>)) -> ExitCode {
    TARGET.set(target).unwrap();
    let mut pointers: Vec<_> = arguments
        .map(|argument| CString::new(argument).unwrap().into_raw())
        .collect();
    let mut count = pointers.len() as c_int;
    pointers.push(ptr::null_mut());
    // SAFETY: These are arguments as `main` has them in C, and the callback gets what it requires.
    let status = unsafe { LLVMFuzzerRunDriver(&mut count, &mut pointers.as_mut_ptr(), run_one) };
    ExitCode::from(status as u8)
}

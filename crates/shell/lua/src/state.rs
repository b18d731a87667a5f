//! A Lua state that stops at the shell's limits.
//!
//! Invariant: once the program has halted, every native function fails, and so does the next instruction of
//! each coroutine that has seen a failure. `pcall` therefore only passes the error on.
//!
//! Lua raises errors with `longjmp`. The `extern` functions here own nothing that needs dropping at the
//! points where that can happen, and no panic unwinds out of them.

use std::cell::OnceCell;
use std::ffi::{CStr, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use mlua_sys::*;
use strands_shell_kit::{Context, Error, Limit, Result};

use crate::call::{Call, Native, Raise};
use crate::file::{self, Files};
use crate::memory::{Memory, allocate};

/// Instructions between two looks at the budget. It is low because one instruction can copy a large string.
const CHECK_EVERY: c_int = 64;
/// The longest table that is left to one call of the C library, which cannot be interrupted.
const SMALL_TABLE: usize = 1 << 20;
/// More calls than the prelude nests. A program can take the prelude's name, and each level is slower to reach.
const PRELUDE_DEPTH: c_int = 16;

/// What native functions share.
pub(crate) struct Host<'a> {
    pub(crate) cx: &'a Context<'a>,
    pub(crate) files: Files,
    pub(crate) memory: Memory,
    pub(crate) started: std::time::Instant,
    /// How the program ended: a status from `os.exit`, a limit or a signal.
    pub(crate) halted: OnceCell<Result<i32>>,
    natives: &'static [&'static [Native]],
    prelude: &'static str,
}

/// Runs `prelude` in a new state, with a table of the natives as its argument, until it halts.
pub(crate) fn run(cx: &Context, natives: &'static [&'static [Native]], prelude: &'static str) -> Result<i32> {
    cx.budget.check_stack()?;
    let (files, memory, started) = (Files::new(cx), Memory::new(cx.budget), std::time::Instant::now());
    let host = Host { cx, files, memory, started, halted: OnceCell::new(), natives, prelude };
    // SAFETY: the state is closed before `host` moves or is dropped, and all that can raise an error runs
    // inside `lua_pcall`.
    let message = unsafe {
        let state = lua_newstate(allocate, (&raw const host.memory).cast_mut().cast());
        if state.is_null() {
            return Err(cx.budget.stop(Limit::Memory));
        }
        lua_getextraspace(state).cast::<*const Host>().write(&raw const host);
        lua_pushcfunction(state, start);
        lua_pcall(state, 0, 1, 0);
        let message = (lua_type(state, -1) == LUA_TSTRING).then(|| CStr::from_ptr(lua_tostring(state, -1)));
        let message = message.map(|message| message.to_string_lossy().into_owned());
        host.is_running(state);
        lua_close(state);
        message
    };
    let flushed = host.files.flush_output();
    let status = host.halted.into_inner().unwrap_or_else(|| Err(Error::new(message.unwrap_or_default())))?;
    flushed.map(|()| status)
}

impl Host<'_> {
    /// Looks at the limits, and halts the program if it has reached one.
    ///
    /// # Safety
    ///
    /// `state` is a running thread of this host.
    #[inline]
    pub(crate) unsafe fn is_running(&self, state: *mut lua_State) -> bool {
        if self.halted.get().is_some() {
            return false;
        }
        let checked = self.without_panic(|| {
            let fits = self.memory.is_paid() || {
                // SAFETY: a collection raises no error.
                unsafe { lua_gc(state, LUA_GCCOLLECT) };
                self.memory.is_paid()
            };
            if !fits || self.memory.has_refused() {
                self.cx.budget.stop(Limit::Memory);
            }
            self.cx.budget.check()
        });
        checked.flatten().map_err(|error| self.halted.set(Err(error))).is_ok()
    }

    /// A panic that unwound through Lua would leave it with a jump buffer in a dead frame.
    #[inline]
    fn without_panic<T>(&self, body: impl FnOnce() -> T) -> Result<T> {
        catch_unwind(AssertUnwindSafe(body)).map_err(|_| self.cx.budget.stop(Limit::Panic))
    }
}

/// # Safety
///
/// `state` is a thread of a state that [`run`] made. The same goes for every function below.
unsafe fn host<'a>(state: *mut lua_State) -> &'a Host<'a> {
    // SAFETY: `run` stored the pointer, and Lua copies it to each new thread.
    unsafe { &*lua_getextraspace(state).cast::<*const Host>().read() }
}

unsafe extern "C-unwind" fn start(state: *mut lua_State) -> c_int {
    let libraries: [(&CStr, lua_CFunction); 6] = [
        (c"_G", luaopen_base),
        (c"coroutine", luaopen_coroutine),
        (c"math", luaopen_math),
        (c"string", luaopen_string),
        (c"table", luaopen_table),
        (c"utf8", luaopen_utf8),
    ];
    let raw: [(&CStr, lua_CFunction); 6] = [
        (c"collect_file", collect_file),
        (c"halted", halted),
        (c"is_interpreted", is_interpreted),
        (c"setmetatable", set_metatable),
        (c"traceback", traceback),
        (c"when_small", when_small),
    ];
    // SAFETY: this is a protected call, and uses fewer than the 20 slots that it is given.
    unsafe {
        let host = host(state);
        for (name, open) in libraries {
            luaL_requiref(state, name.as_ptr(), open, 1);
            lua_pop(state, 1);
        }
        let (text, size) = (host.prelude.as_ptr().cast(), host.prelude.len());
        if luaL_loadbufferx(state, text, size, c"=[builtin]".as_ptr(), c"t".as_ptr()) != LUA_OK {
            lua_error(state);
        }
        lua_newtable(state);
        for entry in host.natives.iter().copied().flatten() {
            lua_pushlightuserdata(state, std::ptr::from_ref(entry).cast_mut().cast());
            lua_pushcclosure(state, native, 1);
            lua_setfield(state, -2, entry.0.as_ptr());
        }
        for (name, function) in raw {
            lua_pushcfunction(state, function);
            lua_setfield(state, -2, name.as_ptr());
        }
        for name in [file::METATABLE, crate::json::ARRAY] {
            luaL_newmetatable(state, name.as_ptr());
            lua_setfield(state, -2, name.as_ptr());
        }
        lua_sethook(state, Some(hook), LUA_MASKCOUNT, CHECK_EVERY);
        host.memory.lenient.set(false);
        lua_call(state, 1, 0);
    }
    0
}

unsafe extern "C-unwind" fn hook(state: *mut lua_State, _: *mut lua_Debug) {
    // SAFETY: a hook may raise an error.
    unsafe { check(state) }
}

unsafe fn check(state: *mut lua_State) {
    // SAFETY: every caller has a free slot, and may raise an error.
    unsafe {
        if !host(state).is_running(state) {
            lua_sethook(state, Some(hook), LUA_MASKCOUNT, 1);
            lua_pushnil(state);
            lua_error(state);
        }
    }
}

/// Calls the [`Native`] in its upvalue.
unsafe extern "C-unwind" fn native(state: *mut lua_State) -> c_int {
    // SAFETY: `start` set the upvalue, and `invoke` has dropped all that it made before an error is raised.
    unsafe {
        check(state);
        let results = invoke(state, &*lua_touserdata(state, lua_upvalueindex(1)).cast());
        if results.is_none() {
            check(state);
            lua_error(state);
        }
        results.unwrap_or_default()
    }
}

/// Gives the number of results, or `None` if the program has halted or an error is on top of the stack.
unsafe fn invoke(state: *mut lua_State, &(name, function): &Native) -> Option<c_int> {
    // SAFETY: Lua is calling a C function on `state`.
    let mut call = unsafe { Call::new(state, host(state), name) };
    let host = call.host;
    host.memory.lenient.set(true);
    let outcome = host
        .without_panic(|| function(&mut call).inspect(|results| assert!((0..=call.own()).contains(results))));
    let results = match outcome.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(results) => Some(results),
        Err(Raise::Pending) => None,
        Err(Raise::Error(error)) if error.is_fatal() => {
            host.halted.get_or_init(|| Err(error));
            None
        }
        Err(Raise::Error(error)) => {
            let message = error.to_string();
            // SAFETY: emptying the frame makes room, and no allocation is refused.
            unsafe {
                lua_settop(state, 0);
                // The place is the nearest in the program, rather than in the prelude.
                for level in 1.. {
                    luaL_where(state, level);
                    let place = CStr::from_ptr(lua_tostring(state, -1)).to_bytes();
                    if level == PRELUDE_DEPTH || !place.starts_with(b"[builtin]") {
                        break;
                    }
                    lua_pop(state, 1);
                }
                lua_pushlstring(state, message.as_ptr().cast(), message.len());
                lua_concat(state, 2);
            }
            None
        }
    };
    host.memory.lenient.set(false);
    results
}

/// Unlike a native, this works after a halt, so that open files are still written out.
unsafe extern "C-unwind" fn collect_file(state: *mut lua_State) -> c_int {
    // SAFETY: the first position of a frame can always be read.
    let (host, userdata) = unsafe { (host(state), lua_touserdata(state, 1)) };
    // After a panic the budget has stopped, which the next check sees.
    host.without_panic(|| host.files.take_back(userdata.addr())).ok();
    0
}

/// Whether a value is a function that runs instructions, and so can be interrupted.
unsafe extern "C-unwind" fn is_interpreted(state: *mut lua_State) -> c_int {
    // SAFETY: the first position of a frame can always be read, and there is a free slot.
    unsafe {
        let is_interpreted = lua_type(state, 1) == LUA_TFUNCTION && lua_iscfunction(state, 1) == 0;
        lua_pushboolean(state, is_interpreted.into());
    }
    1
}

unsafe extern "C-unwind" fn halted(state: *mut lua_State) -> c_int {
    // SAFETY: there is a free slot.
    unsafe { lua_pushboolean(state, host(state).halted.get().is_some().into()) };
    1
}

/// Refuses finalizers: Lua runs them with hooks off, so nothing could stop one.
unsafe extern "C-unwind" fn set_metatable(state: *mut lua_State) -> c_int {
    // SAFETY: the types are checked before use.
    unsafe {
        luaL_checktype(state, 1, LUA_TTABLE);
        if lua_type(state, 2) != LUA_TNIL {
            luaL_checktype(state, 2, LUA_TTABLE);
            lua_pushliteral(state, c"__gc");
            let is_plain = lua_rawget(state, 2) == LUA_TNIL;
            luaL_argcheck(state, is_plain.into(), 2, c"__gc is not supported; use __close".as_ptr());
        }
        if luaL_getmetafield(state, 1, c"__metatable".as_ptr()) != LUA_TNIL {
            luaL_error(state, c"cannot change a protected metatable".as_ptr());
        }
        lua_settop(state, 2);
        lua_setmetatable(state, 1);
    }
    1
}

/// `debug.traceback`
unsafe extern "C-unwind" fn traceback(state: *mut lua_State) -> c_int {
    // SAFETY: the types are checked before use.
    unsafe {
        let thread = lua_tothread(state, 1);
        let (thread, at) = if thread.is_null() { (state, 1) } else { (thread, 2) };
        let message = lua_tostring(state, at);
        if message.is_null() && lua_isnoneornil(state, at) == 0 {
            lua_pushvalue(state, at);
        } else {
            let level = luaL_optinteger(state, at + 1, (thread == state).into());
            luaL_traceback(state, thread, message, level.clamp(0, LUAI_MAXSTACK.into()) as c_int);
        }
    }
    1
}

/// Makes a function that is its first argument, from Lua's library, for a small table without a
/// metatable, and its second for any other.
unsafe extern "C-unwind" fn when_small(state: *mut lua_State) -> c_int {
    unsafe extern "C-unwind" fn choose(state: *mut lua_State) -> c_int {
        // SAFETY: the library's functions have no upvalues, so one can run in this frame.
        unsafe {
            check(state);
            let count = lua_gettop(state);
            if let Some(original) = lua_tocfunction(state, lua_upvalueindex(1))
                && lua_rawlen(state, 1) <= SMALL_TABLE
                && lua_getmetatable(state, 1) == 0
            {
                return original(state);
            }
            lua_settop(state, count);
            lua_pushvalue(state, lua_upvalueindex(2));
            lua_insert(state, 1);
            lua_call(state, count, LUA_MULTRET);
            lua_gettop(state)
        }
    }
    // SAFETY: the frame is set to hold two values.
    unsafe {
        lua_settop(state, 2);
        lua_pushcclosure(state, choose, 2);
    }
    1
}

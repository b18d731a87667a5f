//! What a native function sees of Lua: its arguments, and a stack for its results.
//!
//! Invariant: no method lets Lua raise an error through Rust frames. Allocations are not refused during a
//! call, no metamethod runs outside [`Call::apply`], and arguments stay on the stack until the end.

use std::ffi::{CStr, c_int};
use std::fmt::Display;
use std::rc::Rc;

use mlua_sys::*;
use strands_shell_kit::{Error, fail};

use crate::file::{self, Handle};
use crate::state::Host;

/// A function's name, and its code.
pub(crate) type Native = (&'static CStr, fn(&mut Call) -> Outcome);
/// By default, the number of results on top of the stack.
pub(crate) type Outcome<T = c_int> = Result<T, Raise>;

pub(crate) enum Raise {
    /// Becomes a Lua error, or halts the program if it is fatal.
    Error(Error),
    /// The error is on top of the stack, or the program has halted.
    Pending,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Value<'a> {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    String(&'a [u8]),
    /// `json.null`
    Null,
    Table,
    Function,
    Other,
}

pub(crate) struct Call<'a> {
    state: *mut lua_State,
    pub(crate) host: &'a Host<'a>,
    name: &'static CStr,
    /// The number of arguments.
    pub(crate) count: c_int,
}

impl<'a> Call<'a> {
    /// # Safety
    ///
    /// Lua is calling a C function on `state`, which lasts for `'a`.
    pub(crate) unsafe fn new(state: *mut lua_State, host: &'a Host<'a>, name: &'static CStr) -> Self {
        // SAFETY: by the contract above.
        Self { state, host, name, count: unsafe { lua_gettop(state) } }
    }

    pub(crate) fn check(&self) -> Outcome<()> {
        // SAFETY: the state is running.
        if unsafe { self.host.is_running(self.state) } { Ok(()) } else { Err(Raise::Pending) }
    }

    pub(crate) fn collect_garbage(&self) {
        // SAFETY: a collection raises no error.
        unsafe { lua_gc(self.state, LUA_GCCOLLECT) };
    }

    /// Fails unless this many more bytes fit in memory, once the garbage is gone.
    pub(crate) fn make_room(&self, bytes: usize) -> Outcome<()> {
        if bytes > self.host.cx.budget.free_memory() {
            self.collect_garbage();
            self.check()?;
            self.host.cx.budget.fits(bytes)?;
        }
        Ok(())
    }

    /// The value at a position, which counts from the top if it is negative.
    pub(crate) fn value(&self, at: c_int) -> Value<'_> {
        // SAFETY: removing the value takes `&mut self`.
        unsafe { self.read(at) }
    }

    pub(crate) fn argument(&self, at: c_int) -> Value<'a> {
        // SAFETY: arguments are never removed.
        if (1..=self.count).contains(&at) { unsafe { self.read(at) } } else { Value::Nil }
    }

    /// A string argument, or a number as one.
    pub(crate) fn bytes(&self, at: c_int) -> Outcome<&'a [u8]> {
        match self.argument(at) {
            Value::String(bytes) => Ok(bytes),
            // SAFETY: the string takes the number's place among the arguments.
            Value::Integer(_) | Value::Float(_) => Ok(unsafe { self.string_at(at) }),
            _ => Err(self.expected(at, "string")),
        }
    }

    pub(crate) fn optional_bytes(&self, at: c_int) -> Outcome<Option<&'a [u8]>> {
        (self.argument(at) != Value::Nil).then(|| self.bytes(at)).transpose()
    }

    pub(crate) fn optional_integer(&self, at: c_int) -> Outcome<Option<i64>> {
        let mut is_integer = 0;
        match self.argument(at) {
            Value::Nil => Ok(None),
            // SAFETY: the position is an argument's.
            _ => match unsafe { lua_tointegerx(self.state, at, &raw mut is_integer) } {
                _ if is_integer == 0 => Err(self.expected(at, "integer")),
                integer => Ok(Some(integer)),
            },
        }
    }

    pub(crate) fn is_true(&self, at: c_int) -> bool {
        !matches!(self.argument(at), Value::Nil | Value::Boolean(false))
    }

    pub(crate) fn bad_argument(&self, at: c_int, why: impl Display) -> Raise {
        Error::new(format_args!("bad argument #{at} to '{}' ({why})", self.name.to_string_lossy())).into()
    }

    pub(crate) fn expected(&self, at: c_int, kind: &str) -> Raise {
        let found = if at > self.count { "no value" } else { self.type_name(at) };
        self.bad_argument(at, format_args!("{kind} expected, got {found}"))
    }

    pub(crate) fn type_name(&self, at: c_int) -> &'static str {
        // SAFETY: the names are static.
        unsafe { CStr::from_ptr(lua_typename(self.state, self.kind(at))) }.to_str().unwrap_or_default()
    }

    /// Pushes a value that is plain data. Any other is pushed as nil.
    pub(crate) fn push<'v>(&mut self, value: impl Into<Value<'v>>) -> Outcome<()> {
        let (state, value) = (self.reserve()?, value.into());
        // SAFETY: there is room.
        unsafe {
            match value {
                Value::Boolean(value) => lua_pushboolean(state, value.into()),
                Value::Integer(value) => lua_pushinteger(state, value),
                Value::Float(value) => lua_pushnumber(state, value),
                Value::String(bytes) => {
                    self.make_room(bytes.len())?;
                    lua_pushlstring(state, bytes.as_ptr().cast(), bytes.len());
                }
                Value::Null => lua_pushlightuserdata(state, std::ptr::null_mut()),
                _ => lua_pushnil(state),
            }
        }
        Ok(())
    }

    /// Pushes these as the function's results.
    pub(crate) fn give<'v, const N: usize>(&mut self, values: [impl Into<Value<'v>>; N]) -> Outcome {
        values.into_iter().try_for_each(|value| self.push(value)).map(|()| N as c_int)
    }

    /// Pushes the number that a numeral stands for, or nil.
    pub(crate) fn push_number(&mut self, mut numeral: Vec<u8>) -> Outcome<()> {
        numeral.push(0);
        // SAFETY: there is room, and the text is terminated.
        let length = unsafe { lua_stringtonumber(self.reserve()?, numeral.as_ptr().cast()) };
        if length == 0 { self.push(Value::Nil) } else { Ok(()) }
    }

    pub(crate) fn push_copy(&mut self, at: c_int) -> Outcome<()> {
        assert!(self.kind(at) != LUA_TNONE);
        // SAFETY: there is room, and a value at that position.
        self.reserve().map(|state| unsafe { lua_pushvalue(state, at) })
    }

    pub(crate) fn push_table(&mut self) -> Outcome<()> {
        // SAFETY: there is room.
        self.reserve().map(|state| unsafe { lua_newtable(state) })
    }

    pub(crate) fn push_list<'v>(&mut self, items: impl Iterator<Item = &'v [u8]>) -> Outcome<()> {
        self.push_table()?;
        items.zip(1..).try_for_each(|(item, index)| self.push(item).map(|()| self.set_index(index)))
    }

    /// Pushes an item of the table on top.
    pub(crate) fn push_item(&mut self, index: i64) -> Outcome<()> {
        assert!(self.kind(-1) == LUA_TTABLE);
        // SAFETY: there is room, and a table.
        unsafe { lua_rawgeti(self.reserve()?, -1, index) };
        Ok(())
    }

    /// Pops a value into the table below it.
    pub(crate) fn set_index(&mut self, index: i64) {
        assert!(self.own() >= 2 && self.kind(-2) == LUA_TTABLE);
        // SAFETY: just checked.
        unsafe { lua_rawseti(self.state, -2, index) }
    }

    /// Pops a string and a value into the table below them.
    pub(crate) fn set_field(&mut self) {
        assert!(self.own() >= 3 && self.kind(-3) == LUA_TTABLE && self.kind(-2) == LUA_TSTRING);
        // SAFETY: just checked.
        unsafe { lua_rawset(self.state, -3) }
    }

    /// Calls `each` with every key of the table on top, and above it the value. It must not change the table.
    pub(crate) fn each_pair(&mut self, mut each: impl FnMut(&mut Self) -> Outcome<()>) -> Outcome<()> {
        assert!(self.kind(-1) == LUA_TTABLE);
        self.push(Value::Nil)?;
        let with_key = self.own();
        // SAFETY: there is room, a table, and the key that the last step gave.
        while unsafe { lua_next(self.reserve()?, -2) } != 0 {
            each(self)?;
            self.pop();
            assert!(self.own() == with_key);
        }
        Ok(())
    }

    /// Gives the table on top a metatable from the registry.
    pub(crate) fn mark(&mut self, name: &CStr) -> Outcome<()> {
        assert!(self.kind(-1) == LUA_TTABLE);
        // SAFETY: there is room, and a table.
        self.reserve().map(|state| unsafe { luaL_setmetatable(state, name.as_ptr()) })
    }

    pub(crate) fn is_marked(&mut self, name: &CStr) -> Outcome<bool> {
        let state = self.reserve()?;
        // SAFETY: there is room for both metatables, which are popped again.
        unsafe {
            if self.kind(-1) != LUA_TTABLE || lua_getmetatable(state, -1) == 0 {
                return Ok(false);
            }
            luaL_getmetatable(state, name.as_ptr());
            let same = lua_rawequal(state, -1, -2) != 0;
            lua_pop(state, 2);
            Ok(same)
        }
    }

    pub(crate) fn pop(&mut self) {
        assert!(self.own() >= 1);
        // SAFETY: just checked.
        unsafe { lua_pop(self.state, 1) }
    }

    /// Replaces a function and its arguments by its first result.
    pub(crate) fn apply(&mut self, arguments: c_int) -> Outcome<()> {
        assert!(self.own() > arguments);
        self.host.cx.budget.check_stack()?;
        self.host.memory.lenient.set(false);
        // SAFETY: the values are there, and the call is protected.
        let status = unsafe { lua_pcall(self.state, arguments, 1, 0) };
        self.host.memory.lenient.set(true);
        if status == LUA_OK { self.check() } else { Err(Raise::Pending) }
    }

    /// Pushes a function that does what `tostring` does.
    pub(crate) fn push_tostring(&mut self) -> Outcome<()> {
        unsafe extern "C-unwind" fn tostring(state: *mut lua_State) -> c_int {
            // SAFETY: this frame owns nothing.
            unsafe { luaL_tolstring(state, 1, std::ptr::null_mut()) };
            1
        }
        // SAFETY: there is room.
        self.reserve().map(|state| unsafe { lua_pushcfunction(state, tostring) })
    }

    /// Pushes a function that indexes its first argument by its second.
    pub(crate) fn push_indexer(&mut self) -> Outcome<()> {
        unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
            // SAFETY: this frame owns nothing, and is set to hold two values.
            unsafe {
                lua_settop(state, 2);
                lua_gettable(state, 1);
            }
            1
        }
        // SAFETY: there is room.
        self.reserve().map(|state| unsafe { lua_pushcfunction(state, index) })
    }

    /// The string on top, or the number there as one.
    pub(crate) fn top_as_bytes(&mut self) -> Option<&[u8]> {
        // SAFETY: removing the value takes `&mut self`.
        matches!(self.kind(-1), LUA_TSTRING | LUA_TNUMBER).then(|| unsafe { self.string_at(-1) })
    }

    pub(crate) fn push_file(&mut self, file: Rc<Handle>) -> Outcome<()> {
        let state = self.reserve()?;
        // SAFETY: there is room.
        let userdata = unsafe {
            let userdata = lua_newuserdatauv(state, 0, 0);
            luaL_setmetatable(state, file::METATABLE.as_ptr());
            userdata
        };
        self.host.files.lend(userdata.addr(), file);
        Ok(())
    }

    pub(crate) fn file(&self, at: c_int) -> Outcome<Rc<Handle>> {
        // SAFETY: there is a value there.
        let userdata = (self.kind(at) == LUA_TUSERDATA).then(|| unsafe { lua_touserdata(self.state, at) });
        userdata.and_then(|it| self.host.files.lent_to(it.addr())).ok_or_else(|| self.expected(at, "FILE*"))
    }

    /// Makes room for a value, and for the work of pushing it.
    fn reserve(&self) -> Outcome<*mut lua_State> {
        // SAFETY: this raises no error.
        if unsafe { lua_checkstack(self.state, 3) } == 0 {
            fail!("stack overflow");
        }
        Ok(self.state)
    }

    /// How many values lie above the arguments.
    pub(crate) fn own(&self) -> c_int {
        // SAFETY: the state is running.
        unsafe { lua_gettop(self.state) - self.count }
    }

    fn kind(&self, at: c_int) -> c_int {
        let exists = (1..=self.own() + self.count).contains(&at.abs());
        // SAFETY: just checked.
        if exists { unsafe { lua_type(self.state, at) } } else { LUA_TNONE }
    }

    /// # Safety
    ///
    /// The value stays on the stack for `'v`.
    unsafe fn read<'v>(&self, at: c_int) -> Value<'v> {
        // SAFETY: each value is read as its own type.
        unsafe {
            match self.kind(at) {
                LUA_TNONE | LUA_TNIL => Value::Nil,
                LUA_TBOOLEAN => Value::Boolean(lua_toboolean(self.state, at) != 0),
                LUA_TNUMBER if lua_isinteger(self.state, at) != 0 => {
                    Value::Integer(lua_tointeger(self.state, at))
                }
                LUA_TNUMBER => Value::Float(lua_tonumber(self.state, at)),
                LUA_TSTRING => Value::String(self.string_at(at)),
                LUA_TLIGHTUSERDATA => Value::Null,
                LUA_TTABLE => Value::Table,
                LUA_TFUNCTION => Value::Function,
                _ => Value::Other,
            }
        }
    }

    /// # Safety
    ///
    /// The value is a string or a number, and stays on the stack for `'v`.
    unsafe fn string_at<'v>(&self, at: c_int) -> &'v [u8] {
        let mut length = 0;
        // SAFETY: by the contract above.
        unsafe {
            let start = lua_tolstring(self.state, at, &raw mut length);
            std::slice::from_raw_parts(start.cast(), length)
        }
    }
}

impl From<Error> for Raise {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::String(bytes)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.as_bytes())
    }
}

impl From<usize> for Value<'_> {
    fn from(number: usize) -> Self {
        Self::Integer(number as i64)
    }
}

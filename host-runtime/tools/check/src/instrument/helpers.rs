//! The fast paths, which are inlined at each access, and the calls of the checker behind them.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{AttributeIndex, Builder, Type, Value};
use ferry_plugin_vgpu::events::SYMBOL_PREFIX;

use crate::memory::state::{READABLE, UNREAD, WRITABLE, WRITTEN};

const PREFIX: &str = "check.";

/// The widest access that has a fast path.
pub const WIDEST_BYTES: u64 = 32;

/// Calls one of the helpers below.
pub fn inline<'m>(
    b: &Builder<'m>,
    name: &str,
    result: Type<'m>,
    arguments: &[Value<'m>],
) -> Value<'m> {
    b.call_named(&format!("{PREFIX}{name}"), result, arguments)
}

/// Calls one of the functions in `kernel::hooks`.
pub fn hook<'m>(
    b: &Builder<'m>,
    name: &str,
    result: Type<'m>,
    arguments: &[Value<'m>],
) -> Value<'m> {
    b.call_named(&format!("{SYMBOL_PREFIX}{PREFIX}{name}"), result, arguments)
}

/// The IR of the helpers that `module` calls.
pub fn definitions(module: &Module<'_>) -> String {
    for slow_path in ["load", "store", "used", "moved", "race"] {
        let hook = module.function(&format!("{SYMBOL_PREFIX}{PREFIX}{slow_path}"));
        hook.inspect(|it| it.add_attribute(AttributeIndex::Function, "cold", 0));
    }
    let is_called = |name: &str| module.function(&format!("{PREFIX}{name}")).is_some();
    let mut text = COMMON.to_owned() + &super::races::definitions(is_called);
    for bytes in 1..=WIDEST_BYTES {
        for (name, template) in [("load", LOAD), ("store", STORE)] {
            if is_called(&format!("{name}.{bytes}")) {
                text += &for_width(template, bytes);
            }
        }
    }
    text.replace("@HOOK.", &format!("@{SYMBOL_PREFIX}{PREFIX}"))
}

fn for_width(template: &str, bytes: u64) -> String {
    let each = |state: u8| format!("u0x{}", format!("{state:02x}").repeat(bytes as usize));
    template
        .replace("$INTEGER", &format!("i{}", 8 * bytes))
        .replace("$BYTES", &bytes.to_string())
        .replace("$READABLE_OR_UNREAD", &each(READABLE | UNREAD))
        .replace("$READABLE", &each(READABLE))
        .replace("$NOT_UNREAD", &each(!UNREAD))
        .replace("$WRITABLE", &each(WRITABLE))
        .replace("$WRITTEN", &each(WRITTEN))
        .replace("$WIDEN", if bytes == 1 { "bitcast" } else { "sext" })
}

/// `check.shadow` follows the layout in `memory::shadow`.
const COMMON: &str = r#"
@HOOK.shadow = external global ptr
declare i64 @HOOK.load(ptr, i64, ptr, ptr) cold
declare ptr @HOOK.store(ptr, i64, ptr, ptr) cold
declare i64 @HOOK.unset_local(i64, ptr) cold
declare void @HOOK.call(ptr, ptr) cold
declare void @HOOK.used(i64, ptr) cold
declare void @HOOK.moved(i64, ptr, ptr, i64) cold

!0 = !{!"branch_weights", i32 100000, i32 1}
!1 = !{!"branch_weights", i32 8, i32 1}

define ptr @check.shadow(ptr %pointer) alwaysinline nounwind {
  %table = load ptr, ptr @HOOK.shadow, !invariant.load !{}
  %address = ptrtoint ptr %pointer to i64
  %high = lshr i64 %address, 32
  %chunk = and i64 %high, 65535
  %entry = getelementptr i64, ptr %table, i64 %chunk
  %distance = load i64, ptr %entry
  %low = and i64 %address, 4294967295
  %offset = add i64 %distance, %low
  %empty = getelementptr i64, ptr %table, i64 65536
  %shadow = getelementptr i8, ptr %empty, i64 %offset
  ret ptr %shadow
}

define i1 @check.lies_within(ptr %pointer, ptr %base, i64 %last) alwaysinline nounwind {
  %address = ptrtoint ptr %pointer to i64
  %start = ptrtoint ptr %base to i64
  %offset = sub i64 %address, %start
  %inside = icmp ule i64 %offset, %last
  ret i1 %inside
}

define i64 @check.load.within(ptr %pointer, i64 %bytes, ptr %base, ptr %site, i64 %last) alwaysinline nounwind {
start:
  %inside = call i1 @check.lies_within(ptr %pointer, ptr %base, i64 %last)
  br i1 %inside, label %done, label %slow, !prof !0
slow:
  %bad = call i64 @HOOK.load(ptr %pointer, i64 %bytes, ptr %base, ptr %site)
  br label %done
done:
  %result = phi i64 [ 0, %start ], [ %bad, %slow ]
  ret i64 %result
}

define ptr @check.store.within(ptr %pointer, i64 %bytes, ptr %base, ptr %site, i64 %last) alwaysinline nounwind {
start:
  %inside = call i1 @check.lies_within(ptr %pointer, ptr %base, i64 %last)
  br i1 %inside, label %done, label %slow, !prof !0
slow:
  %safe = call ptr @HOOK.store(ptr %pointer, i64 %bytes, ptr %base, ptr %site)
  br label %done
done:
  %result = phi ptr [ %pointer, %start ], [ %safe, %slow ]
  ret ptr %result
}

define i64 @check.local(i64 %unset, ptr %site) alwaysinline nounwind {
  %good = icmp eq i64 %unset, 0
  br i1 %good, label %done, label %slow, !prof !0
slow:
  %bad = call i64 @HOOK.unset_local(i64 %unset, ptr %site)
  ret i64 %bad
done:
  ret i64 0
}

define void @check.call(ptr %function, ptr %site) alwaysinline nounwind {
  %shadow = call ptr @check.shadow(ptr %function)
  %state = load i8, ptr %shadow
  %good = icmp ne i8 %state, 0
  br i1 %good, label %done, label %slow, !prof !0
slow:
  call void @HOOK.call(ptr %function, ptr %site)
  br label %done
done:
  ret void
}

define void @check.use(i64 %label, i64 %mask, ptr %address) alwaysinline nounwind {
  %bad = and i64 %label, %mask
  %good = icmp eq i64 %bad, 0
  br i1 %good, label %done, label %slow, !prof !0
slow:
  call void @HOOK.used(i64 %label, ptr %address)
  br label %done
done:
  ret void
}

define void @check.move(i64 %label, i64 %mask, ptr %to, ptr %from, i64 %bytes) alwaysinline nounwind {
  %bad = and i64 %label, %mask
  %good = icmp eq i64 %bad, 0
  br i1 %good, label %done, label %slow, !prof !0
slow:
  call void @HOOK.moved(i64 %label, ptr %to, ptr %from, i64 %bytes)
  br label %done
done:
  ret void
}
"#;

const LOAD: &str = "
define i64 @check.load.$BYTES(ptr %pointer, ptr %base, ptr %site) alwaysinline nounwind {
start:
  %shadow = call ptr @check.shadow(ptr %pointer)
  %states = load $INTEGER, ptr %shadow, align 1
  %relevant = and $INTEGER %states, $READABLE_OR_UNREAD
  %usual = icmp eq $INTEGER %relevant, $READABLE
  br i1 %usual, label %done, label %unusual, !prof !1
unusual:
  %read = and $INTEGER %states, $NOT_UNREAD
  %allowed = and $INTEGER %states, $READABLE
  %good = icmp eq $INTEGER %allowed, $READABLE
  br i1 %good, label %first, label %slow, !prof !0
first:
  store $INTEGER %read, ptr %shadow, align 1
  br label %done
slow:
  %bad = call i64 @HOOK.load(ptr %pointer, i64 $BYTES, ptr %base, ptr %site)
  br label %done
done:
  %result = phi i64 [ 0, %start ], [ 0, %first ], [ %bad, %slow ]
  ret i64 %result
}
";

const STORE: &str = "
define ptr @check.store.$BYTES(ptr %pointer, ptr %base, ptr %site) alwaysinline nounwind {
  %shadow = call ptr @check.shadow(ptr %pointer)
  %states = load $INTEGER, ptr %shadow, align 1
  %armed = load i8, ptr %site
  %mask = $WIDEN i8 %armed to $INTEGER
  %trusted = and $INTEGER %states, %mask
  %allowed = and $INTEGER %trusted, $WRITABLE
  %good = icmp eq $INTEGER %allowed, $WRITABLE
  br i1 %good, label %fast, label %slow, !prof !0
fast:
  store $INTEGER $WRITTEN, ptr %shadow, align 1
  br label %done
slow:
  %safe = call ptr @HOOK.store(ptr %pointer, i64 $BYTES, ptr %base, ptr %site)
  br label %done
done:
  %result = phi ptr [ %pointer, %fast ], [ %safe, %slow ]
  ret ptr %result
}
";

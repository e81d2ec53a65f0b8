//! Follows the address of a variable into a parallel region, to see what the region does with it.

use std::collections::HashSet;

use ferry_llvm::ir::{Instruction, Layout, Opcode, TypeKind, Value};

use super::regions::{self, BODY, CAPTURES, FIRST_CAPTURE};

/// A value from which a variable can be reached.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path<'m> {
    value: Value<'m>,
    /// How many loads lead from it to the variable's address.
    loads: u32,
    is_in_region: bool,
}

/// Follows the address of one variable into one region.
pub struct Flow<'m, 'l> {
    layout: &'l Layout,
    region: Instruction<'m>,
    seen: HashSet<Path<'m>>,
    waiting: Vec<Path<'m>>,
    /// The stores by which the region captures it.
    pub captures: Vec<Instruction<'m>>,
    /// Whether the region may load a pointer from it.
    pub reads_pointer: bool,
}

impl<'m, 'l> Flow<'m, 'l> {
    /// An address that is buried deeper counts as lost from sight.
    const MOST_LOADS: u32 = 4;

    pub fn new(layout: &'l Layout, region: Instruction<'m>) -> Self {
        let (seen, waiting, captures) = Default::default();
        Self { layout, region, seen, waiting, captures, reads_pointer: false }
    }

    pub fn may_write(&mut self, variable: Value<'m>) -> bool {
        self.add(Path { value: variable, loads: 0, is_in_region: false });
        let mut may_write = false;
        while let Some(path) = self.waiting.pop() {
            for user in path.value.users().into_iter().filter_map(Value::as_instruction) {
                may_write |= !self.follow(path, user) && path.is_in_region;
            }
        }
        may_write
    }

    fn add(&mut self, path: Path<'m>) {
        if self.seen.insert(path) {
            self.waiting.push(path);
        }
    }

    /// Says whether `user` leaves the variable as it is, and its address in sight.
    fn follow(&mut self, path: Path<'m>, user: Instruction<'m>) -> bool {
        let operands = user.operands();
        match user.opcode() {
            Some(Opcode::LOAD) => {
                if matches!(user.ty().kind(), TypeKind::Pointer(_) | TypeKind::Structure) {
                    match path.loads.checked_sub(1) {
                        Some(loads) => self.add(Path { value: user.value(), loads, ..path }),
                        None => self.reads_pointer |= path.is_in_region,
                    }
                }
            }
            Some(Opcode::STORE) if operands[0] == path.value => {
                return self.follow_store(path, user);
            }
            Some(Opcode::STORE | Opcode::ATOMIC_RMW | Opcode::CMPXCHG) => {
                return path.loads > 0 && operands[0] != path.value;
            }
            Some(Opcode::CALL | Opcode::INVOKE) => return self.follow_call(path, user),
            Some(Opcode::RET) => {
                for call in user.function().calls() {
                    self.add(Path { value: call.value(), ..path });
                }
            }
            // An address that has become a number may come back by any way.
            Some(Opcode::PTR_TO_INT) => return false,
            _ if matches!(user.ty().kind(), TypeKind::Integer(_) | TypeKind::Void) => {}
            _ => self.add(Path { value: user.value(), ..path }),
        }
        true
    }

    fn follow_store(&mut self, path: Path<'m>, store: Instruction<'m>) -> bool {
        let (slot, captures) = (store.operands()[1], self.region.arguments()[CAPTURES]);
        let index = regions::stores(self.layout, captures).iter().position(|&it| it == store);
        let body = self.region.arguments()[BODY].as_function();
        let Some((index, body)) = index.zip(body) else {
            return self.follow_into(slot, Path { loads: path.loads + 1, ..path });
        };
        self.captures.push(store);
        let value = body.parameters()[FIRST_CAPTURE + index];
        self.add(Path { value, is_in_region: true, ..path });
        true
    }

    /// Follows the local variable that `address` points into.
    fn follow_into(&mut self, address: Value<'m>, path: Path<'m>) -> bool {
        let value = self.layout.origin(address).base;
        let is_in_sight = value.opcode() == Some(Opcode::ALLOCA) && path.loads <= Self::MOST_LOADS;
        if is_in_sight {
            self.add(Path { value, ..path });
        }
        is_in_sight
    }

    fn follow_call(&mut self, path: Path<'m>, call: Instruction<'m>) -> bool {
        let Some(callee) = call.callee().and_then(Value::as_function) else { return false };
        let (name, arguments, parameters) = (callee.name(), call.arguments(), callee.parameters());
        if name.starts_with("llvm.memcpy.") || name.starts_with("llvm.memmove.") {
            return match arguments[0] == path.value {
                true => path.loads > 0,
                false => {
                    self.reads_pointer |= path.loads == 0 && path.is_in_region;
                    path.loads == 0 || self.follow_into(arguments[0], path)
                }
            };
        }
        if callee.is_declaration() || arguments.len() != parameters.len() {
            return name.starts_with("llvm.lifetime.");
        }
        for (_, value) in arguments.into_iter().zip(parameters).filter(|(it, _)| *it == path.value)
        {
            self.add(Path { value, ..path });
        }
        true
    }
}

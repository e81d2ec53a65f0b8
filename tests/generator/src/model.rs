//! A program, in terms that C and Fortran share.
//!
//! Subscripts count from 0 and are in C's order. Every expression is a 32-bit integer, which is
//! converted when it is stored, so floating-point variables hold only small whole numbers.

use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Fortran,
}

pub struct Program {
    /// Those of the main program, and the global ones.
    pub variables: Vec<Var>,
    pub functions: Vec<Function>,
    pub body: Vec<Statement>,
}

/// A `declare target` function.
pub struct Function {
    pub name: String,
    pub parameters: Vec<Var>,
    pub variables: Vec<Var>,
    pub body: Vec<Statement>,
    pub result: Expr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// With its size in bytes.
    Integer(u8),
    /// With its size in bytes.
    Real(u8),
    Logical,
}

pub const INT: Type = Type::Integer(4);

pub type Var = Rc<Variable>;

#[derive(PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    /// Empty for a scalar.
    pub extents: Vec<i32>,
    /// The lower bound of each dimension in Fortran.
    pub lower_bound: i32,
    pub storage: Storage,
    /// Whether `name` is a structure, which has this array as its member `data`, after a `tag`.
    pub is_member: bool,
}

/// The value of every structure's `tag`.
pub const TAG: i32 = 29;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Automatic,
    /// Behind a pointer in C, and allocatable in Fortran.
    Heap,
    DeclareTarget,
}

/// A variable with its leading subscripts. Statements and expressions give all of them.
#[derive(Clone)]
pub struct Place {
    pub var: Var,
    pub subscripts: Vec<Expr>,
}

impl From<&Var> for Place {
    fn from(var: &Var) -> Self {
        Self { var: var.clone(), subscripts: Vec::new() }
    }
}

impl Place {
    pub fn at(mut self, subscript: Expr) -> Self {
        self.subscripts.push(subscript);
        self
    }

    pub fn is_element(&self) -> bool {
        self.subscripts.len() == self.var.extents.len()
    }
}

#[derive(Clone)]
pub enum Expr {
    Constant(i32),
    Read(Place),
    Tag(Var),
    Binary(Rc<Expr>, Binary, Rc<Expr>),
    Call(String, Vec<Expr>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Remainder,
    BitAnd,
    ShiftLeft,
    /// Gives 1 or 0.
    Equal,
}

impl Expr {
    pub fn with(self, operator: Binary, right: impl Into<Self>) -> Self {
        Self::Binary(self.into(), operator, right.into().into())
    }
}

impl From<i32> for Expr {
    fn from(value: i32) -> Self {
        Self::Constant(value)
    }
}

impl From<&Var> for Expr {
    fn from(var: &Var) -> Self {
        Self::Read(var.into())
    }
}

/// A reduction operator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    And,
    Or,
}

pub enum Statement {
    Assign(Place, Expr),
    /// `place = place operator value`, in a form that `atomic` accepts.
    Combine(Place, Operator, Expr),
    /// Its bounds are inclusive, and it runs at least once.
    Loop {
        index: Var,
        first: Expr,
        last: Expr,
        step: i32,
        body: Vec<Statement>,
    },
    IfEqual(Expr, Expr, Vec<Statement>),
    /// A scope that declares variables.
    Block(Vec<Var>, Vec<Statement>),
    Construct(Directive, Vec<Statement>),
    Standalone(Directive),
    /// Prints a line with the name, the subscripts and the value.
    Print(Place),
}

pub struct Directive {
    /// As C spells it, such as `target parallel for`.
    pub name: &'static str,
    pub clauses: Vec<Clause>,
}

impl Directive {
    pub fn new(name: &'static str) -> Self {
        Self { name, clauses: Vec::new() }
    }

    /// Whether `leaf` is one of the constructs that it combines.
    pub fn has(&self, leaf: &str) -> bool {
        self.name.split(' ').any(|word| word == leaf)
    }

    pub fn has_any(&self, leaves: &[&str]) -> bool {
        leaves.iter().any(|leaf| self.has(leaf))
    }

    pub fn is_loop(&self) -> bool {
        self.has_any(&["distribute", "for", "simd", "loop", "taskloop"])
    }

    pub fn reduces(&self, var: &Var) -> bool {
        self.clauses.iter().any(|it| matches!(it, Clause::Reduction(_, own) if own == var))
    }

    /// Whether it has a clause such as `name(var)`.
    pub fn lists(&self, name: &str, var: &Var) -> bool {
        self.clauses.iter().any(|clause| match clause {
            Clause::Item { name: own, item: Item::Whole(it), .. } => *own == name && it == var,
            _ => false,
        })
    }

    /// Adds a clause that both languages spell alike.
    pub fn add(&mut self, clause: impl Into<String>) {
        self.clauses.push(Clause::Text(clause.into()));
    }

    /// Adds a clause such as `map(to: item)`, whose `modifier` may be empty.
    pub fn add_item(&mut self, name: &'static str, modifier: &'static str, item: Item) {
        self.clauses.push(Clause::Item { name, modifier, item });
    }
}

pub enum Clause {
    Text(String),
    Item { name: &'static str, modifier: &'static str, item: Item },
    Reduction(Operator, Var),
}

pub enum Item {
    Whole(Var),
    /// Some rows of an array, with all their columns.
    Section(Var, Range),
    /// What a kernel needs of a structure besides the elements of its array.
    Structure(Var),
}

/// Subscripts that rise in equal steps. There is at least one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Range {
    pub first: i32,
    pub count: i32,
    pub step: i32,
}

impl Range {
    pub fn between(first: i32, last: i32) -> Self {
        Self { first, count: last - first + 1, step: 1 }
    }

    pub fn last(self) -> i32 {
        self.first + (self.count - 1) * self.step
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.iter().any(|own| other.iter().any(|it| it == own))
    }

    pub fn iter(self) -> impl Iterator<Item = i32> {
        (0..self.count).map(move |n| self.first + n * self.step)
    }
}

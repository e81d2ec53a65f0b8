//! Which images a card can run.

use ferry_jit::gpu::{AmdTarget, TargetId};
use ferry_plugin::{Architecture, Error, Image, ImageFormat, Result};

use crate::code_object::CodeObject;
use crate::discovery::Card;

/// An image that suits the card.
pub enum Runnable {
    Bitcode(AmdTarget),
    Native(CodeObject),
}

pub fn check(image: &Image<'_>, card: &Card) -> Result<Runnable> {
    match (image.architecture, image.format) {
        (Architecture::Amdgpu, ImageFormat::Bitcode) => {
            AmdTarget::for_card(&card.target, image.bytes).map(Runnable::Bitcode)
        }
        (Architecture::Amdgpu, ImageFormat::Elf) => {
            code_object_for(card, image.bytes).map(Runnable::Native)
        }
        _ => Err(Error::Image(format!(
            "{image} does not run on an AMD GPU\nhelp: build with `--offload-arch={}`",
            card.target.processor
        ))),
    }
}

/// Whether `image` was built for this very processor, and not just for one like it.
pub fn is_built_for(image: &Image<'_>, card: &Card) -> bool {
    let processor = match (image.architecture, image.format) {
        (Architecture::Amdgpu, ImageFormat::Bitcode) => AmdTarget::processor_of(image.bytes),
        (Architecture::Amdgpu, ImageFormat::Elf) => {
            CodeObject::parse(image.bytes).ok().map(|code| code.target.processor)
        }
        _ => None,
    };
    processor.as_ref() == Some(&card.target.processor)
}

pub fn code_object_for(card: &Card, elf: &[u8]) -> Result<CodeObject> {
    card.target.check_supported()?;
    let code = CodeObject::parse(elf)?;
    let mut targets = [&card.target].into_iter().chain(&card.generic_targets);
    if targets.any(|target| code.target.runs_on(target)) {
        return Ok(code);
    }
    let (built, present) = (&code.target, &card.target);
    let with_its_xnack = TargetId { xnack: present.xnack.and(built.xnack), ..present.clone() };
    let help = match built.xnack {
        Some(on) if built.runs_on(&with_its_xnack) => {
            format!("set HSA_XNACK={}, or build", u8::from(on))
        }
        _ => "build".to_owned(),
    };
    Err(Error::Image(format!(
        "the image is for {built}, and this GPU is {present}\n\
         help: {help} with `--offload-arch={}`, or without `--aot`",
        present.processor
    )))
}

//! Which devices a library gets. Real processors win over the virtual GPU.

use ferry_plugin::{Image, Plugin};

use crate::{Error, PluginKind, Result};

/// One device of a plugin.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub kind: PluginKind,
    pub plugin: &'static dyn Plugin,
    pub index: usize,
}

pub struct Selection {
    pub devices: Vec<Candidate>,
    /// Why no real processor would do, if the virtual GPU stands in unasked.
    pub fallback_because: Option<String>,
}

/// The devices that can run one of `images`. The error gives each plugin's reason.
pub fn select(images: &[Image<'_>], forced: Option<PluginKind>) -> Result<Selection> {
    if let Some(kind) = forced {
        let devices = accepting(kind, images).map_err(|it| Error::WrongDevice(kind, it.into()))?;
        return Ok(Selection { devices, fallback_because: None });
    }
    let (mut devices, mut reasons) = (Vec::new(), Vec::new());
    for &kind in PluginKind::ALL {
        let is_native = |image: &&Image<'_>| PluginKind::native_to(image.architecture) == kind;
        let native: Vec<_> = images.iter().filter(is_native).copied().collect();
        if native.is_empty() {
            continue;
        }
        match accepting(kind, &native) {
            Ok(found) => devices.extend(found),
            Err(reason) => reasons.push((kind, reason)),
        }
    }
    if !devices.is_empty() {
        return Ok(Selection { devices, fallback_because: None });
    }
    match accepting(PluginKind::Vgpu, images) {
        Ok(devices) => {
            let first_line = |(kind, reason): (_, ferry_plugin::Error)| {
                format!("{kind}: {}", reason.to_string().lines().next().unwrap_or_default())
            };
            let causes = Vec::from_iter(reasons.into_iter().map(first_line));
            Ok(Selection { devices, fallback_because: Some(causes.join("; ")) })
        }
        Err(reason) => {
            reasons.push((PluginKind::Vgpu, reason));
            Err(Error::NoDevice(reasons))
        }
    }
}

fn accepting(kind: PluginKind, images: &[Image<'_>]) -> ferry_plugin::Result<Vec<Candidate>> {
    let plugin = kind.plugin()?;
    let (mut devices, mut refusal) = (Vec::new(), None);
    for index in 0..plugin.devices().len() {
        let candidate = Candidate { kind, plugin, index };
        match candidate.choose_image(images) {
            Ok(_) => devices.push(candidate),
            Err(reason) => refusal = refusal.or(Some(reason)),
        }
    }
    refusal.filter(|_| devices.is_empty()).map_or(Ok(devices), Err)
}

impl Candidate {
    /// The index of the image to run; one that needs no compiling, if there is a choice.
    pub fn choose_image(&self, images: &[Image<'_>]) -> ferry_plugin::Result<usize> {
        let mut order: Vec<_> = (0..images.len()).collect();
        order.sort_by_cached_key(|&index| {
            let needs_compiling = images[index].format == ferry_plugin::ImageFormat::Bitcode;
            (needs_compiling, !self.plugin.prefers(self.index, &images[index]))
        });
        let mut refusal = None;
        for index in order {
            let image = &images[index];
            let Err(reason) = self.plugin.accepts(self.index, image) else { return Ok(index) };
            // The reason for an image of the device's own architecture says the most.
            if refusal.is_none() || PluginKind::native_to(image.architecture) == self.kind {
                refusal = Some(reason);
            }
        }
        let no_images = || ferry_plugin::Error::Image("it has no device code".to_owned());
        Err(refusal.unwrap_or_else(no_images))
    }
}

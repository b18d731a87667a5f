//! From an MJCF file to a compiled model.

use std::path::PathBuf;
use std::sync::Arc;

use mujoco_rs::prelude::{MjEditError, MjModel, MjSpec, MjtGeomBase, MjtJoint, MjtObjBase, SpecItem};

use crate::error::Result;
use crate::{RobotError, Shape};

/// An MJCF scene. The default is the built-in arm.
#[derive(Debug, Clone, Default)]
pub struct Scene {
    /// The file, in place of the built-in arm.
    pub path: Option<PathBuf>,
    /// The site that `move_to` moves, whose z axis is where the gripper points. The default is `tip`.
    pub tip: Option<String>,
}

/// An object that an action added.
#[derive(Clone)]
pub(super) struct Object {
    pub(super) name: String,
    pub(super) shape: Shape,
    pub(super) size: f64,
    pub(super) position: [f64; 3],
}

impl Scene {
    pub(super) fn name(&self) -> String {
        self.path.as_ref().map_or("the built-in arm".into(), |path| format!("`{}`", path.display()))
    }

    pub(super) fn compile(&self, added: &[Object]) -> Result<Arc<MjModel>> {
        let invalid = |error: MjEditError| RobotError::Fault(format!("cannot load {}: {error}", self.name()));
        let spec = match &self.path {
            Some(path) => {
                // MuJoCo's own message does not say why a file cannot be opened.
                std::fs::File::open(path).map_err(RobotError::file(path))?;
                MjSpec::from_xml(path)
            }
            None => MjSpec::from_xml_string(include_str!("../../arm.xml")),
        };
        let mut spec = spec.map_err(invalid)?;
        for object in added {
            let body = spec.world_body_mut().add_body().with_pos(object.position);
            body.set_name(&object.name).map_err(invalid)?;
            body.add_joint().with_type(MjtJoint::mjJNT_FREE);
            let shape = match object.shape {
                Shape::Box => MjtGeomBase::mjGEOM_BOX,
                Shape::Sphere => MjtGeomBase::mjGEOM_SPHERE,
                Shape::Cylinder => MjtGeomBase::mjGEOM_CYLINDER,
            };
            body.add_geom()
                .with_type(shape)
                .with_size([object.size / 2.0; 3])
                .with_rgba([0.2, 0.4, 0.9, 1.0]);
        }
        spec.compile().map(Arc::new).map_err(invalid)
    }
}

/// An element's name, or its number if it has none.
pub(super) fn name_of(model: &MjModel, kind: MjtObjBase, id: usize) -> String {
    model.id_to_name(kind, id).filter(|name| !name.is_empty()).map_or_else(|| format!("#{id}"), Into::into)
}

pub(super) fn joint_range(model: &MjModel, joint: usize) -> [f64; 2] {
    if model.jnt_limited()[joint] { model.jnt_range()[joint] } else { [f64::NEG_INFINITY, f64::INFINITY] }
}

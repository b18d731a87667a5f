//! A robot and its world in MuJoCo.

mod camera;
mod kinematics;
mod scene;

use std::collections::BTreeMap;
use std::sync::Arc;

use mujoco_rs::prelude::{
    MjData, MjModel, MjtBias, MjtDyn, MjtGain, MjtJoint, MjtObjBase, MjtTrn, MjtWarning,
};
use serde_json::{Value, json};

pub use self::kinematics::Kinematics;
pub use self::scene::Scene;
use self::scene::{Object, name_of};
use crate::error::{Result, in_space, rounded, within};
use crate::{Joint, JointState, Robot, RobotError, Shape};

const MAX_ADDED_OBJECTS: usize = 100;

/// A scene in MuJoCo. Its joints are the hinges and slides that have a position actuator.
pub struct Simulation {
    scene: Scene,
    added: Vec<Object>,
    data: MjData<Arc<MjModel>>,
    joints: Vec<Joint>,
    /// Added objects come last in every array, so these indices outlive a recompilation.
    servos: Vec<Servo>,
    kinematics: Option<Kinematics>,
    /// Time asked for and not yet stepped, since a period need not be a whole number of steps.
    owed: f64,
}

#[derive(PartialEq)]
struct Servo {
    qpos: usize,
    dof: usize,
    /// The control and the gear of each actuator that holds the joint. There is at least one.
    drives: Vec<(usize, f64)>,
}

impl Simulation {
    /// Loads a scene, in its keyframe `home` if it has one.
    pub fn new(scene: Scene) -> Result<Self> {
        let model = scene.compile(&[])?;
        let (joints, servos) = servos(&model);
        let kinematics = Kinematics::new(&model, &scene, &joints)?;
        let mut data = MjData::new(model);
        // Stepping by nothing would never end.
        within("the scene's timestep", data.model_opt().timestep, 1e-6, 1.0)?;
        if let Some(home) = data.model().name_to_id(MjtObjBase::mjOBJ_KEY, "home") {
            data.reset_keyframe(home).expect("the keyframe is this model's");
        }
        for servo in &servos {
            // A keyframe need not set controls, and a joint must not set off by itself.
            let position = data.qpos()[servo.qpos];
            servo.aim(data.ctrl_mut(), position);
        }
        Ok(Self { scene, added: Vec::new(), data, joints, servos, kinematics, owed: 0.0 })
    }

    pub(crate) fn reset(&mut self) -> Result<()> {
        let fresh = Self::new(self.scene.clone())?;
        // The runtime has taken note of the joints, and would command the wrong ones.
        if fresh.joints != self.joints {
            return Err(RobotError::Refused(
                "the robot's joints have changed in the scene's file; restart the server".into(),
            ));
        }
        *self = fresh;
        Ok(())
    }

    pub(crate) fn time(&self) -> f64 {
        self.data.ffi().time
    }

    pub(crate) fn advance(&mut self, seconds: f64) -> Result<()> {
        let timestep = self.data.model_opt().timestep;
        self.owed += seconds;
        let steps = (self.owed / timestep).round();
        self.owed -= steps * timestep;
        for _ in 0..steps as u64 {
            self.data.step();
        }
        // MuJoCo starts over when its numbers blow up, and drops the contacts that it has no room for. Only
        // these counters tell.
        const UNSTABLE: &str = "the simulation became unstable, and was reset";
        const FULL: &str =
            "the simulation has no room for its contacts, and was reset; raise the scene's `<size memory>`";
        let signs = [
            (MjtWarning::mjWARN_BADQPOS, UNSTABLE),
            (MjtWarning::mjWARN_BADQVEL, UNSTABLE),
            (MjtWarning::mjWARN_BADQACC, UNSTABLE),
            (MjtWarning::mjWARN_CONTACTFULL, FULL),
            (MjtWarning::mjWARN_CNSTRFULL, FULL),
        ];
        let seen = signs.into_iter().find(|(sign, _)| self.data.ffi().warning[*sign as usize].number > 0);
        if let Some((_, problem)) = seen {
            self.reset()?;
            return Err(RobotError::Fault(problem.into()));
        }
        Ok(())
    }

    /// The bodies that hang from the world and are no part of the robot.
    pub(crate) fn objects(&mut self) -> Value {
        self.data.forward();
        let (data, model) = (&self.data, self.data.model());
        let root = |servo: &Servo| model.body_rootid()[model.dof_bodyid()[servo.dof] as usize] as usize;
        let robot: Vec<_> = self.servos.iter().map(root).collect();
        let bodies = (1..data.xpos().len()).filter(|&body| model.body_parentid()[body] == 0);
        let describe = |body: usize| {
            let mut object = json!({
                "position": data.xpos()[body].map(rounded),
                "quaternion": data.xquat()[body].map(rounded),
                "loose": free_joint(model, body).is_some(),
            });
            if let Ok(geom) = usize::try_from(model.body_geomadr()[body]) {
                let bounds = &model.geom_aabb()[geom][3..];
                object["size"] = bounds.iter().map(|half| rounded(2.0 * half)).collect();
            }
            (name_of(model, MjtObjBase::mjOBJ_BODY, body), object)
        };
        bodies.filter(|body| !robot.contains(body)).map(describe).collect()
    }

    pub(crate) fn add_object(
        &mut self,
        name: &str,
        shape: Shape,
        size: f64,
        position: [f64; 3],
    ) -> Result<()> {
        let plain = name.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c));
        let problem = if !plain || !(1..=64).contains(&name.len()) {
            Some("an object's name is 1 to 64 letters, digits, spaces, `_` or `-`".into())
        } else if self.data.model().name_to_id(MjtObjBase::mjOBJ_BODY, name).is_some() {
            Some(format!("the name `{name}` is taken"))
        } else {
            (self.added.len() == MAX_ADDED_OBJECTS)
                .then(|| format!("at most {MAX_ADDED_OBJECTS} objects can be added"))
        };
        problem.map_or(Ok(()), |problem| Err(RobotError::Refused(problem)))?;
        in_space("`position`", position)?;
        let object = Object { name: name.into(), shape, size: within("`size`", size, 0.005, 2.0)?, position };
        let added = [self.added.as_slice(), &[object]].concat();

        let (mut data, old) = (MjData::new(self.scene.compile(&added)?), &self.data);
        let (joints, servos) = servos(data.model());
        if data.qpos().len() != old.qpos().len() + 7 || joints != self.joints || servos != self.servos {
            return Err(RobotError::Refused("the scene's file has changed; reset first".into()));
        }
        overlay(data.qpos_mut(), old.qpos());
        overlay(data.qvel_mut(), old.qvel());
        overlay(data.act_mut(), old.act());
        overlay(data.ctrl_mut(), old.ctrl());
        data.set_time(self.time());
        (self.data, self.added) = (data, added);
        Ok(())
    }

    pub(crate) fn move_object(&mut self, name: &str, position: [f64; 3]) -> Result<()> {
        in_space("`position`", position)?;
        let model = self.data.model();
        let loose: BTreeMap<_, _> = (0..model.body_parentid().len())
            .filter_map(|body| Some((name_of(model, MjtObjBase::mjOBJ_BODY, body), free_joint(model, body)?)))
            .collect();
        let unknown = || RobotError::unknown("loose object", name, loose.keys().map(String::as_str));
        let joint = *loose.get(name).ok_or_else(unknown)?;
        let (qpos, dof) = (model.jnt_qposadr()[joint] as usize, model.jnt_dofadr()[joint] as usize);
        overlay(&mut self.data.qpos_mut()[qpos..], &position);
        overlay(&mut self.data.qvel_mut()[dof..], &[0.0; 6]);
        Ok(())
    }

    /// Each pair of bodies that touch, with the sum of the normal forces between them.
    pub(crate) fn contacts(&mut self) -> Value {
        self.data.forward();
        let model = self.data.model();
        let side = |geom: i32| match usize::try_from(geom).map(|geom| (geom, model.geom_bodyid()[geom])) {
            Ok((geom, 0)) => name_of(model, MjtObjBase::mjOBJ_GEOM, geom),
            Ok((_, body)) => name_of(model, MjtObjBase::mjOBJ_BODY, body as usize),
            Err(_) => "flex".into(),
        };
        let mut forces = BTreeMap::<_, f64>::new();
        for (index, contact) in self.data.contact().iter().enumerate() {
            let mut pair = contact.geom.map(side);
            pair.sort();
            *forces.entry(pair).or_default() += self.data.contact_force(index)[0];
        }
        forces.into_iter().map(|(pair, force)| json!({ "between": pair, "force": rounded(force) })).collect()
    }

    pub(crate) fn cameras(&self) -> Vec<String> {
        let model = self.data.model();
        (0..model.ncam() as usize).map(|camera| name_of(model, MjtObjBase::mjOBJ_CAMERA, camera)).collect()
    }

    /// A PNG from this camera, or else from the first, or else of the whole scene.
    pub(crate) fn picture(&mut self, name: Option<&str>) -> Result<Vec<u8>> {
        let cameras = self.cameras();
        let camera = cameras.iter().position(|camera| name.is_none_or(|name| name == camera));
        if let (Some(name), None) = (name, camera) {
            return Err(RobotError::unknown("camera", name, cameras.iter().map(String::as_str)));
        }
        self.data.forward();
        camera::picture(&mut self.data, camera).map_err(|error| {
            RobotError::Fault(format!("cannot render with OSMesa (Debian's `libosmesa6`): {error}"))
        })
    }
}

impl Robot for Simulation {
    fn name(&self) -> String {
        format!("the simulation of {}", self.scene.name())
    }

    fn joints(&self) -> &[Joint] {
        &self.joints
    }

    fn read(&mut self) -> Result<Vec<JointState>> {
        let state = |servo: &Servo| JointState {
            position: self.data.qpos()[servo.qpos],
            velocity: self.data.qvel()[servo.dof],
            target: self.data.ctrl()[servo.drives[0].0] / servo.drives[0].1,
            fault: None,
        };
        Ok(self.servos.iter().map(state).collect())
    }

    fn command(&mut self, targets: &[f64], _max_speed: f64) -> Result<()> {
        for (servo, target) in self.servos.iter().zip(targets) {
            servo.aim(self.data.ctrl_mut(), *target);
        }
        Ok(())
    }

    fn kinematics(&mut self) -> Option<&mut Kinematics> {
        let kinematics = self.kinematics.as_mut()?;
        // The arm may stand on a base that has moved.
        kinematics.follow(self.data.qpos());
        Some(kinematics)
    }

    fn simulation(&mut self) -> Option<&mut Simulation> {
        Some(self)
    }
}

impl Servo {
    fn aim(&self, controls: &mut [f64], target: f64) {
        self.drives.iter().for_each(|&(ctrl, gear)| controls[ctrl] = target * gear);
    }
}

/// Each joint once, however many actuators hold it.
fn servos(model: &MjModel) -> (Vec<Joint>, Vec<Servo>) {
    let mut found: Vec<(Joint, Servo)> = Vec::new();
    for (joint, servo) in (0..model.actuator_trntype().len()).filter_map(|actuator| servo(model, actuator)) {
        match found.iter_mut().find(|(_, known)| known.dof == servo.dof) {
            Some((Joint { range, .. }, known)) => {
                *range = overlap(*range, joint.range);
                known.drives.extend(servo.drives);
            }
            None => found.push((joint, servo)),
        }
    }
    found.into_iter().unzip()
}

fn overlap(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0].max(b[0]), a[1].min(b[1])]
}

/// The joint that this actuator holds at a position, if it is of that kind.
fn servo(model: &MjModel, actuator: usize) -> Option<(Joint, Servo)> {
    let gain = model.actuator_gainprm()[actuator][0];
    let holds_position = model.actuator_trntype()[actuator] == MjtTrn::mjTRN_JOINT
        && model.actuator_gaintype()[actuator] == MjtGain::mjGAIN_FIXED
        && model.actuator_biastype()[actuator] == MjtBias::mjBIAS_AFFINE
        && model.actuator_dyntype()[actuator] != MjtDyn::mjDYN_INTEGRATOR
        && gain > 0.0
        && model.actuator_biasprm()[actuator][1] == -gain;
    let joint = holds_position.then(|| model.actuator_trnid()[actuator][0] as usize)?;
    let gear = model.actuator_gear()[model.actuator_outadr()[actuator] as usize][0];
    if !matches!(model.jnt_type()[joint], MjtJoint::mjJNT_HINGE | MjtJoint::mjJNT_SLIDE) || gear == 0.0 {
        return None;
    }
    let ctrl = model.actuator_ctrladr()[actuator] as usize;
    let mut range = scene::joint_range(model, joint);
    if model.actuator_ctrllimited()[ctrl] {
        let [a, b] = model.actuator_ctrlrange()[ctrl].map(|end| end / gear);
        range = overlap(range, [a.min(b), a.max(b)]);
    }
    let (qpos, dof) = (model.jnt_qposadr()[joint] as usize, model.jnt_dofadr()[joint] as usize);
    let name = name_of(model, MjtObjBase::mjOBJ_JOINT, joint);
    Some((Joint { name, range }, Servo { qpos, dof, drives: vec![(ctrl, gear)] }))
}

fn free_joint(model: &MjModel, body: usize) -> Option<usize> {
    let joint = usize::try_from(model.body_jntadr()[body]).ok()?;
    (model.jnt_type()[joint] == MjtJoint::mjJNT_FREE).then_some(joint)
}

/// Copies as much as both have room for.
fn overlay(to: &mut [f64], from: &[f64]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}

//! Where the tip is for given joint positions, and the reverse. It works on a copy, and moves nothing.

use std::array;
use std::sync::Arc;

use mujoco_rs::mujoco_c::{mju_cholFactor, mju_cholSolve};
use mujoco_rs::prelude::{MjData, MjModel, MjtJoint, MjtObjBase};

use super::scene::name_of;
use super::{Scene, overlay};
use crate::error::{Result, in_space, rounded};
use crate::{Joint, RobotError};

/// Metres of position error that count as much as a radian of direction error.
const DIRECTION_WEIGHT: f64 = 0.1;
/// A millimetre, or about half a degree.
const TOLERANCE: f64 = 1e-3;
/// Keeps steps bounded where the arm is stretched out, and the Jacobian singular.
const DAMPING: f64 = 1e-4;
const MAX_STRIDE: f64 = 0.1;
const ITERATIONS: usize = 300;

/// The geometry of an arm.
pub struct Kinematics {
    data: MjData<Arc<MjModel>>,
    site: usize,
    links: Vec<Link>,
}

struct Link {
    qpos: usize,
    dof: usize,
    range: [f64; 2],
}

impl Kinematics {
    /// The geometry of real joints, from a scene whose joints have the same names, zeros and directions.
    pub fn load(scene: &Scene, joints: &[Joint]) -> Result<Self> {
        let no_tip = || RobotError::Refused(format!("{} has no site `tip`; name another", scene.name()));
        Self::new(&scene.compile(&[])?, scene, joints)?.ok_or_else(no_tip)
    }

    /// `None` if the scene has no tip, and none was asked for.
    pub(super) fn new(model: &Arc<MjModel>, scene: &Scene, joints: &[Joint]) -> Result<Option<Self>> {
        let find = |kind, what: &str, count, name: &str| {
            let names: Vec<_> = (0..count).map(|id| name_of(model, kind, id)).collect();
            let unknown = || RobotError::unknown(what, name, names.iter().map(String::as_str));
            names.iter().position(|known| known == name).ok_or_else(unknown)
        };
        let tip = scene.tip.as_deref().unwrap_or("tip");
        let site = match find(MjtObjBase::mjOBJ_SITE, "site", model.site_bodyid().len(), tip) {
            Err(_) if scene.tip.is_none() => return Ok(None),
            site => site?,
        };
        let link = |joint: &Joint| {
            let id = find(MjtObjBase::mjOBJ_JOINT, "scene joint", model.jnt_type().len(), &joint.name)?;
            if !matches!(model.jnt_type()[id], MjtJoint::mjJNT_HINGE | MjtJoint::mjJNT_SLIDE) {
                return Err(RobotError::Refused(format!("`{}` is not a hinge or a slide", joint.name)));
            }
            let (qpos, dof) = (model.jnt_qposadr()[id] as usize, model.jnt_dofadr()[id] as usize);
            Ok(Link { qpos, dof, range: joint.range })
        };
        let links = joints.iter().map(link).collect::<Result<_>>()?;
        Ok(Some(Self { data: MjData::new(model.clone()), site, links }))
    }

    pub(super) fn follow(&mut self, qpos: &[f64]) {
        overlay(self.data.qpos_mut(), qpos);
    }

    /// The tip's position, and where it points.
    pub(crate) fn tip(&mut self, positions: &[f64]) -> ([f64; 3], [f64; 3]) {
        for (link, position) in self.links.iter().zip(positions) {
            self.data.qpos_mut()[link.qpos] = *position;
        }
        self.data.kinematics();
        let frame = self.data.site_xmat()[self.site];
        (self.data.site_xpos()[self.site], [frame[2], frame[5], frame[8]])
    }

    /// Joint positions within range that put the tip there, by damped least squares from `start`. The joint
    /// `fixed` stays as it is.
    pub(crate) fn solve(
        &mut self,
        start: &[f64],
        fixed: Option<usize>,
        goal: [f64; 3],
        direction: Option<[f64; 3]>,
    ) -> Result<Vec<f64>> {
        in_space("`position`", goal)?;
        let direction = direction.map(unit).transpose()?;
        let weight = if direction.is_some() { DIRECTION_WEIGHT } else { 0.0 };
        let (mut positions, mut miss) = (start.to_vec(), f64::INFINITY);
        for _ in 0..ITERATIONS {
            let (tip, axis) = self.tip(&positions);
            let wanted = direction.unwrap_or(axis);
            let error: [f64; 6] = array::from_fn(|row| match row {
                0..3 => goal[row] - tip[row],
                _ => weight * (wanted[row - 3] - axis[row - 3]),
            });
            miss = length(&error);
            if miss < TOLERANCE / 100.0 {
                break;
            }
            let mut columns = self.jacobian(axis, weight);
            fixed.into_iter().for_each(|joint| columns[joint] = [0.0; 6]);
            // A joint that is pressed against its stop cannot help, so the others must do without it.
            for (joint, stride) in least_squares(&columns, &error).into_iter().enumerate() {
                let [min, max] = self.links[joint].range;
                if (stride < 0.0 && positions[joint] <= min) || (stride > 0.0 && positions[joint] >= max) {
                    columns[joint] = [0.0; 6];
                }
            }
            let strides = least_squares(&columns, &error);
            let scale = (MAX_STRIDE / length(&strides)).min(1.0);
            for ((position, stride), link) in positions.iter_mut().zip(strides).zip(&self.links) {
                if stride != 0.0 {
                    *position = (*position + scale * stride).max(link.range[0]).min(link.range[1]);
                }
            }
        }
        if miss < TOLERANCE {
            return Ok(positions);
        }
        let (tip, axis) = self.tip(&positions);
        Err(RobotError::Refused(format!(
            "the tip cannot get there from here; the nearest found is {:?}, pointing {:?}",
            tip.map(rounded),
            axis.map(rounded)
        )))
    }

    /// For each joint, how the tip's position and weighted direction change with it.
    fn jacobian(&mut self, axis: [f64; 3], weight: f64) -> Vec<[f64; 6]> {
        self.data.com_pos();
        let (linear, angular) = self.data.jac_site(true, true, self.site);
        let dofs = linear.len() / 3;
        let column = |link: &Link| {
            let spin = |row: usize| angular[row % 3 * dofs + link.dof];
            array::from_fn(|row| match row {
                0..3 => linear[row * dofs + link.dof],
                _ => weight * (spin(row + 1) * axis[(row + 2) % 3] - spin(row + 2) * axis[(row + 1) % 3]),
            })
        };
        self.links.iter().map(column).collect()
    }
}

/// Jᵀ (J Jᵀ + λ I)⁻¹ e
fn least_squares(columns: &[[f64; 6]], error: &[f64; 6]) -> Vec<f64> {
    let mut normal: [f64; 36] = array::from_fn(|cell| {
        let (row, column) = (cell / 6, cell % 6);
        columns.iter().map(|j| j[row] * j[column]).sum::<f64>() + if row == column { DAMPING } else { 0.0 }
    });
    let mut solution = [0.0; 6];
    // SAFETY: the matrix is 6 by 6, and both vectors have 6 parts.
    unsafe {
        mju_cholFactor(normal.as_mut_ptr(), 6, 0.0);
        mju_cholSolve(solution.as_mut_ptr(), normal.as_ptr(), error.as_ptr(), 6);
    }
    columns.iter().map(|column| column.iter().zip(solution).map(|(a, b)| a * b).sum()).collect()
}

fn unit(direction: [f64; 3]) -> Result<[f64; 3]> {
    in_space("`direction`", direction)?;
    match length(&direction) {
        ..1e-9 => Err(RobotError::Refused("`direction` is zero".into())),
        length => Ok(direction.map(|part| part / length)),
    }
}

fn length(vector: &[f64]) -> f64 {
    vector.iter().map(|part| part * part).sum::<f64>().sqrt()
}

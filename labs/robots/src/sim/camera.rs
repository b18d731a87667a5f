//! MuJoCo's renderer on OSMesa, which needs no display and no GPU. It is loaded at the first picture.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::{Arc, LazyLock};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW, Symbol};
use mujoco_rs::prelude::{
    MjData, MjModel, MjrContext, MjrRectangle, MjvCamera, MjvOption, MjvPerturb, MjvScene,
};
use strands_core::BoxError;

const WIDTH: u16 = 640;
const HEIGHT: u16 = 480;
const MAX_GEOMS: usize = 10_000;
const GL_RGBA: c_uint = 0x1908;
const GL_UNSIGNED_BYTE: c_uint = 0x1401;

/// Global, because MuJoCo looks for OpenGL among the process's symbols, and never unloaded, because it
/// keeps the pointers that it finds.
static OSMESA: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(|| {
    // SAFETY: Mesa's initialisers ask nothing of the process that loads it.
    unsafe { Library::open(Some("libOSMesa.so.8"), RTLD_NOW | RTLD_GLOBAL) }
});

type Create = unsafe extern "C" fn(c_uint, c_int, c_int, c_int, *mut c_void) -> *mut c_void;
type MakeCurrent = unsafe extern "C" fn(*mut c_void, *mut c_void, c_uint, c_int, c_int) -> u8;
type Destroy = unsafe extern "C" fn(*mut c_void);

pub(super) fn picture(data: &mut MjData<Arc<MjModel>>, camera: Option<usize>) -> Result<Vec<u8>, BoxError> {
    let model = data.model_clone();
    let mut scene = MjvScene::new(&model, MAX_GEOMS);
    let mut camera = camera.map_or_else(|| MjvCamera::new_free(&model), MjvCamera::new_fixed);
    scene.update(data, &MjvOption::default(), &MjvPerturb::default(), &mut camera);

    // A context belongs to a thread, and the next picture may be taken on another.
    let _current = Context::new()?;
    // SAFETY: `_current` is this thread's OpenGL context, and is dropped after `renderer`.
    let mut renderer = unsafe { MjrContext::new(&model) };
    renderer.resize_offscreen(WIDTH.into(), HEIGHT.into());
    renderer.offscreen();
    let (viewport, row) = (MjrRectangle::new(0, 0, WIDTH.into(), HEIGHT.into()), 3 * usize::from(WIDTH));
    scene.render(&viewport, &renderer);
    let mut pixels = vec![0; row * usize::from(HEIGHT)];
    renderer.read_pixels(Some(&mut pixels), None, &viewport)?;

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, WIDTH.into(), HEIGHT.into());
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    // OpenGL's first row is the lowest.
    writer.write_image_data(&pixels.rchunks(row).collect::<Vec<_>>().concat())?;
    writer.finish()?;
    Ok(file)
}

/// An OpenGL context that is current on this thread.
struct Context {
    handle: *mut c_void,
    make_current: Symbol<MakeCurrent>,
    destroy: Symbol<Destroy>,
    /// OSMesa wants a window, though MuJoCo draws into a buffer of its own.
    window: Vec<u32>,
}

impl Context {
    fn new() -> Result<Self, BoxError> {
        let library = OSMESA.as_ref().map_err(ToString::to_string)?;
        // SAFETY: the signatures are those of osmesa.h, and the one-pixel window outlives the context.
        unsafe {
            let create = library.get::<Create>(b"OSMesaCreateContextExt")?;
            let (make_current, destroy) =
                (library.get(b"OSMesaMakeCurrent")?, library.get(b"OSMesaDestroyContext")?);
            let handle = create(GL_RGBA, 24, 8, 0, ptr::null_mut());
            if handle.is_null() {
                return Err("it gave no context".into());
            }
            let mut context = Self { handle, make_current, destroy, window: vec![0] };
            match (context.make_current)(handle, context.window.as_mut_ptr().cast(), GL_UNSIGNED_BYTE, 1, 1) {
                0 => Err("its context cannot be made current".into()),
                _ => Ok(context),
            }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: null arguments release this thread's context, and the handle is not used again.
        unsafe {
            (self.make_current)(ptr::null_mut(), ptr::null_mut(), GL_UNSIGNED_BYTE, 0, 0);
            (self.destroy)(self.handle);
        }
    }
}

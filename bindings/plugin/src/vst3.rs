//! The VST3 entry points. They stand in for `nice_export_vst3!`, so that two faults of nice-plug 0.4.2 can be mended:
//!
//! - It takes the process mode from the call of `setupProcessing` before the last. An offline render would not run in
//!   lockstep, and the playback after it would.
//! - It makes up a speaker arrangement from the count of channels, where a host expects the one that it set.
#![allow(non_snake_case, reason = "the names are those of the VST3 interfaces")]

use std::{
    ffi::c_void,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use nice_plug::wrapper::vst3::{
    PluginInfo, Wrapper,
    vst3::{
        Class, ComWrapper,
        Steinberg::{Vst::*, *},
    },
};

use crate::Unbraid;

struct Mended {
    wrapper: Wrapper<Unbraid>,
    /// Of the input and of the output, or zero until the host has set them.
    arrangements: [AtomicU64; 2],
}

impl Class for Mended {
    type Interfaces = (IComponent, IEditController, IAudioProcessor, IProcessContextRequirements);
}

/// Passes these methods of an interface on to the wrapper.
macro_rules! pass_on {
    ($interface:ident: $($method:ident($($name:ident: $type:ty),*) -> $result:ty;)+) => {$(
        unsafe fn $method(&self, $($name: $type),*) -> $result {
            // SAFETY: it is the host's own call.
            unsafe { $interface::$method(&self.wrapper, $($name),*) }
        }
    )+};
}

impl IPluginBaseTrait for Mended {
    pass_on! { IPluginBaseTrait:
        initialize(context: *mut FUnknown) -> tresult;
        terminate() -> tresult;
    }
}

impl IComponentTrait for Mended {
    pass_on! { IComponentTrait:
        getControllerClassId(id: *mut TUID) -> tresult;
        setIoMode(mode: IoMode) -> tresult;
        getBusCount(media: MediaType, direction: BusDirection) -> i32;
        getBusInfo(media: MediaType, direction: BusDirection, index: i32, info: *mut BusInfo) -> tresult;
        getRoutingInfo(input: *mut RoutingInfo, output: *mut RoutingInfo) -> tresult;
        activateBus(media: MediaType, direction: BusDirection, index: i32, state: TBool) -> tresult;
        setActive(state: TBool) -> tresult;
        setState(state: *mut IBStream) -> tresult;
        getState(state: *mut IBStream) -> tresult;
    }
}

impl IEditControllerTrait for Mended {
    pass_on! { IEditControllerTrait:
        setComponentState(state: *mut IBStream) -> tresult;
        setState(state: *mut IBStream) -> tresult;
        getState(state: *mut IBStream) -> tresult;
        getParameterCount() -> i32;
        getParameterInfo(index: i32, info: *mut ParameterInfo) -> tresult;
        getParamStringByValue(id: ParamID, value: ParamValue, text: *mut String128) -> tresult;
        getParamValueByString(id: ParamID, text: *mut TChar, value: *mut ParamValue) -> tresult;
        normalizedParamToPlain(id: ParamID, value: ParamValue) -> ParamValue;
        plainParamToNormalized(id: ParamID, value: ParamValue) -> ParamValue;
        getParamNormalized(id: ParamID) -> ParamValue;
        setParamNormalized(id: ParamID, value: ParamValue) -> tresult;
        setComponentHandler(handler: *mut IComponentHandler) -> tresult;
        createView(name: FIDString) -> *mut IPlugView;
    }
}

impl IProcessContextRequirementsTrait for Mended {
    pass_on! { IProcessContextRequirementsTrait: getProcessContextRequirements() -> u32; }
}

impl IAudioProcessorTrait for Mended {
    pass_on! { IAudioProcessorTrait:
        canProcessSampleSize(size: i32) -> tresult;
        getLatencySamples() -> u32;
        setProcessing(state: TBool) -> tresult;
        process(data: *mut ProcessData) -> tresult;
        getTailSamples() -> u32;
    }

    unsafe fn setupProcessing(&self, setup: *mut ProcessSetup) -> tresult {
        // SAFETY: it is the host's own call, which only reads `setup`.
        unsafe {
            self.wrapper.setupProcessing(setup);
            self.wrapper.setupProcessing(setup)
        }
    }

    unsafe fn setBusArrangements(&self, inputs: *mut u64, ins: i32, outputs: *mut u64, outs: i32) -> tresult {
        // SAFETY: it is the host's own call.
        let result = unsafe { self.wrapper.setBusArrangements(inputs, ins, outputs, outs) };
        for (kept, given) in self.arrangements.iter().zip([inputs, outputs]).filter(|_| result == kResultOk) {
            // SAFETY: the wrapper accepts only one bus each way, and has just read them.
            kept.store(unsafe { *given }, Relaxed);
        }
        result
    }

    unsafe fn getBusArrangement(&self, direction: BusDirection, index: i32, arrangement: *mut u64) -> tresult {
        // SAFETY: it is the host's own call.
        let result = unsafe { self.wrapper.getBusArrangement(direction, index, arrangement) };
        match self.arrangements.get(direction as usize).map(|kept| kept.load(Relaxed)) {
            // SAFETY: the wrapper has just written there.
            Some(kept @ 1..) if result == kResultOk => unsafe { *arrangement = kept },
            _ => {}
        }
        result
    }
}

struct Factory(PluginInfo);

impl Class for Factory {
    type Interfaces = (IPluginFactory, IPluginFactory2, IPluginFactory3);
}

/// Describes the one class.
///
/// # Safety
/// `place` is null, or may be written.
unsafe fn describe<T>(index: i32, place: *mut T, description: T) -> tresult {
    if index != 0 || place.is_null() {
        return kInvalidArgument;
    }
    // SAFETY: the caller vouches for it.
    unsafe { place.write(description) };
    kResultOk
}

impl IPluginFactoryTrait for Factory {
    unsafe fn getFactoryInfo(&self, info: *mut PFactoryInfo) -> tresult {
        // SAFETY: the host gives the place.
        unsafe { describe(0, info, self.0.create_factory_info()) }
    }

    unsafe fn countClasses(&self) -> i32 {
        1
    }

    unsafe fn getClassInfo(&self, index: i32, info: *mut PClassInfo) -> tresult {
        // SAFETY: the host gives the place.
        unsafe { describe(index, info, self.0.create_class_info()) }
    }

    unsafe fn createInstance(&self, class: FIDString, interface: FIDString, object: *mut *mut c_void) -> tresult {
        // SAFETY: a class's id has 16 bytes.
        if unsafe { class.cast::<[u8; 16]>().as_ref() } != Some(self.0.cid) || interface.is_null() || object.is_null() {
            return kInvalidArgument;
        }
        let plugin = ComWrapper::new(Mended { wrapper: Wrapper::new(), arrangements: Default::default() });
        let Some(unknown) = plugin.as_com_ref::<FUnknown>().map(|unknown| unknown.as_ptr()) else {
            return kNoInterface;
        };
        // SAFETY: `plugin` keeps the object alive, and the query gives the host a reference of its own.
        unsafe { ((*(*unknown).vtbl).queryInterface)(unknown, interface.cast(), object) }
    }
}

impl IPluginFactory2Trait for Factory {
    unsafe fn getClassInfo2(&self, index: i32, info: *mut PClassInfo2) -> tresult {
        // SAFETY: the host gives the place.
        unsafe { describe(index, info, self.0.create_class_info_2()) }
    }
}

impl IPluginFactory3Trait for Factory {
    unsafe fn getClassInfoUnicode(&self, index: i32, info: *mut PClassInfoW) -> tresult {
        // SAFETY: the host gives the place.
        unsafe { describe(index, info, self.0.create_class_info_unicode()) }
    }

    unsafe fn setHostContext(&self, _context: *mut FUnknown) -> tresult {
        kResultOk
    }
}

#[unsafe(no_mangle)]
extern "system" fn GetPluginFactory() -> *mut IPluginFactory {
    let factory = ComWrapper::new(Factory(PluginInfo::for_plugin::<Unbraid>()));
    factory.to_com_ptr::<IPluginFactory>().map_or(std::ptr::null_mut(), |factory| factory.into_raw())
}

/// Exports the functions that a system's hosts call on loading and unloading. There is nothing to set up.
macro_rules! module_hooks {
    ($system:meta, $entry:ident($($handle:ty)?), $exit:ident) => {
        #[cfg($system)]
        #[unsafe(no_mangle)]
        extern "system" fn $entry($(_: $handle)?) -> bool {
            true
        }

        #[cfg($system)]
        #[unsafe(no_mangle)]
        extern "system" fn $exit() -> bool {
            true
        }
    };
}

module_hooks!(all(unix, not(target_os = "macos")), ModuleEntry(*mut c_void), ModuleExit);
module_hooks!(target_os = "macos", bundleEntry(*mut c_void), bundleExit);
module_hooks!(windows, InitDll(), ExitDll);

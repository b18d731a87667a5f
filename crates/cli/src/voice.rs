//! What listens and speaks for the chat's `/voice`: this machine, or one of the speech services.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use strands_core::text::error_chain;
use strands_core::{ModelError, async_trait};
use strands_harness::config::{VoiceService, VoiceTurn};
use strands_harness::{Error, Result, Setup};
use strands_http::Client;
use strands_local::Notify;
use strands_local::hub::Hub;
use strands_tui::{VoiceBackend, VoiceControl, VoiceNews, VoiceReport};
use strands_voice::audio::{AudioIo, AudioSettings, Microphone, device};
use strands_voice::local::{Heard, Listener, Speaker, Synthesizer, Voice, Whisper};
use strands_voice::{Dictated, Service, ServiceModel, TurnDetection};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub(crate) struct Backend;

#[async_trait]
impl VoiceBackend for Backend {
    fn voices(&self, setup: &Setup) -> Vec<String> {
        match service(setup) {
            Some(service) => service.voices().iter().map(|&name| name.to_owned()).collect(),
            None => Voice::installed(&setup.host.env),
        }
    }

    async fn listen(
        &self,
        setup: Setup,
        is_muted: bool,
        mut controls: UnboundedReceiver<VoiceControl>,
        report: VoiceReport,
    ) -> Result<()> {
        let mut settings = AudioSettings::from_env(&setup.host.env).map_err(ModelError::from)?;
        settings.headset |= setup.config.settings.voice_headset;
        let device = device(&setup.host.env).map_err(ModelError::from)?;
        let (audio, mut microphone) = AudioIo::open(device, settings).await.map_err(ModelError::from)?;
        if is_muted {
            audio.set_muted(true);
            // The device has already heard a little.
            while let Ok(frame) = microphone.try_recv() {
                frame.map_err(ModelError::from)?;
            }
        }

        let (heard, mut news) = unbounded_channel();
        let hear: VoiceReport = Arc::new(move |it| drop(heard.send(it)));
        let mut listening = Box::pin(async {
            match model(&setup) {
                Some(model) => dictate(model, microphone, settings.rate, hear).await,
                None => transcribe(&setup, microphone, hear).await,
            }
        });
        let mut replies =
            Replies { setup: &setup, audio: &audio, report: &report, speaker: None, reply: Reply::None };
        loop {
            tokio::select! {
                // A mute comes before any more sound is passed on.
                biased;
                Some(control) = controls.recv() => replies.obey(control),
                Some(news) = news.recv() => {
                    if news == VoiceNews::Hearing {
                        replies.obey(VoiceControl::Hush);
                    }
                    report(news);
                }
                ended = &mut listening => return ended,
            }
        }
    }
}

async fn transcribe(setup: &Setup, mut microphone: Microphone, report: VoiceReport) -> Result<()> {
    // What is said during a download would otherwise become prompts minutes later, even after a mute.
    let dir = tokio::select! {
        biased;
        dir = fetch_whisper(setup, report.clone()) => dir?,
        ended = discard(&mut microphone) => return ended,
    };
    let language = setup.host.env.get("STRANDS_WHISPER_LANGUAGE").map(str::to_owned);
    let loading = tokio::task::spawn_blocking(move || Whisper::load(&dir, language.as_deref()));
    let whisper = loading.await.map_err(Error::new)??;
    report(VoiceNews::Listening);
    let mut listener = Listener::new(Arc::new(whisper), turn_detection(setup), move |heard| match heard {
        Heard::SpeechStarted => report(VoiceNews::Hearing),
        Heard::Utterance(words) => report(VoiceNews::Utterance(words)),
        Heard::Nothing => report(VoiceNews::Listening),
        Heard::Failed(error) => {
            [VoiceNews::Problem(error.into()), VoiceNews::Listening].into_iter().for_each(&*report)
        }
    });
    while let Some(frame) = microphone.recv().await {
        listener.hear(&frame.map_err(ModelError::from)?);
    }
    Ok(())
}

async fn discard(microphone: &mut Microphone) -> Result<()> {
    while let Some(frame) = microphone.recv().await {
        frame.map_err(ModelError::from)?;
    }
    Ok(())
}

async fn fetch_whisper(setup: &Setup, report: VoiceReport) -> Result<PathBuf> {
    let (host, name) =
        (&setup.host, chosen(&setup.config.settings.voice_model).unwrap_or(Whisper::DEFAULT_MODEL));
    if Path::new(name).is_absolute() {
        return Ok(name.into());
    }
    let home = setup.options.real_home.as_ref().unwrap_or(&host.home);
    let hub = Hub::new(host.env.clone(), Client::new(host.env.clone()), home);
    let notify: Notify = Arc::new(move |text| report(VoiceNews::Notice(text)));
    let fetched = hub.fetch(name, Whisper::FILES, &notify).await;
    fetched.map_err(|error| Error::new(error_chain(&error)).hint(error.hint()))
}

async fn dictate(model: ServiceModel, microphone: Microphone, rate: u32, report: VoiceReport) -> Result<()> {
    let tell = move |dictated| {
        report(match dictated {
            Dictated::Ready => VoiceNews::Listening,
            Dictated::SpeechStarted => VoiceNews::Hearing,
            Dictated::Utterance(words) => VoiceNews::Utterance(words),
            Dictated::Reconnecting => VoiceNews::Reconnecting,
            Dictated::Warning(text) => VoiceNews::Problem(Error::new(text)),
        });
    };
    Ok(model.dictate(microphone, rate, &tell).await?)
}

/// Speaks the chat's replies. No voice is looked for until there is one to speak.
struct Replies<'a> {
    setup: &'a Setup,
    audio: &'a AudioIo,
    report: &'a VoiceReport,
    /// `Some(None)` if there is no voice, which has been reported.
    speaker: Option<Option<Speaker>>,
    reply: Reply,
}

#[derive(PartialEq)]
enum Reply {
    None,
    Spoken,
    Hushed,
}

impl Replies<'_> {
    fn obey(&mut self, control: VoiceControl) {
        match control {
            VoiceControl::Mute(muted) => self.audio.set_muted(muted),
            VoiceControl::Say(_) if self.reply == Reply::Hushed => {}
            VoiceControl::Say(text) => {
                self.reply = Reply::Spoken;
                if self.speaker.is_none() {
                    let speaker = self.new_speaker();
                    self.speaker =
                        Some(speaker.map_err(|error| (self.report)(VoiceNews::Problem(error))).ok());
                }
                self.speaker.iter_mut().flatten().for_each(|speaker| speaker.say(&text));
            }
            VoiceControl::EndReply => {
                self.reply = Reply::None;
                self.speaker.iter_mut().flatten().for_each(Speaker::finish);
            }
            VoiceControl::Hush => {
                if self.reply == Reply::Spoken {
                    self.reply = Reply::Hushed;
                }
                self.speaker.iter_mut().flatten().for_each(Speaker::stop);
            }
        }
    }

    fn new_speaker(&self) -> Result<Speaker> {
        let voice: Arc<dyn Synthesizer> = match model(self.setup) {
            Some(model) => Arc::new(model),
            None => {
                Arc::new(Voice::new(chosen(&self.setup.config.settings.voice_name), &self.setup.host.env)?)
            }
        };
        let report = self.report.clone();
        Ok(Speaker::new(voice, self.audio.playback().clone(), move |error| {
            report(VoiceNews::Problem(error.into()))
        }))
    }
}

fn service(setup: &Setup) -> Option<Service> {
    match setup.config.settings.voice_service {
        VoiceService::Local => None,
        VoiceService::Bedrock => Some(Service::NovaSonic),
        VoiceService::OpenAi => Some(Service::OpenAiRealtime),
        VoiceService::Google => Some(Service::GeminiLive),
    }
}

fn model(setup: &Setup) -> Option<ServiceModel> {
    let (service, settings) = (service(setup)?, &setup.config.settings);
    let model = ServiceModel::new(service, setup.host.env.clone()).turn_detection(turn_detection(setup));
    let model = chosen(&settings.voice_model).into_iter().fold(model, ServiceModel::model);
    Some(model.voice(chosen(&settings.voice_name).unwrap_or(service.voices()[0])))
}

fn turn_detection(setup: &Setup) -> TurnDetection {
    match setup.config.settings.voice_turn {
        VoiceTurn::Fast => TurnDetection::Fast,
        VoiceTurn::Balanced => TurnDetection::Balanced,
        VoiceTurn::Patient => TurnDetection::Patient,
    }
}

fn chosen(setting: &str) -> Option<&str> {
    Some(setting.trim()).filter(|name| !name.is_empty())
}

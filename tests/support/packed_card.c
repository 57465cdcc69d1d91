/* An ALSA plugin that imitates a large USB interface: it opens only with 18 channels of S24_3LE.
 *
 * Its slave is a stereo device of the same format. That one's inputs are the card's 17 and 18, and its outputs are the
 * card's 1 and 2. */

#include <alsa/asoundlib.h>
#include <alsa/pcm_external.h>

enum { CHANNELS = 18, WIRED = 2 };
static const snd_pcm_format_t FORMAT = SND_PCM_FORMAT_S24_3LE;

static snd_pcm_sframes_t transfer(snd_pcm_extplug_t *card, const snd_pcm_channel_area_t *to, snd_pcm_uframes_t to_offset,
                                  const snd_pcm_channel_area_t *from, snd_pcm_uframes_t from_offset,
                                  snd_pcm_uframes_t frames) {
    if (card->stream == SND_PCM_STREAM_CAPTURE) {
        snd_pcm_areas_silence(to, to_offset, CHANNELS, frames, FORMAT);
        to += CHANNELS - WIRED;
    }
    for (int channel = 0; channel < WIRED; channel++) {
        snd_pcm_area_copy(to + channel, to_offset, from + channel, from_offset, frames, FORMAT);
    }
    return frames;
}

static int release(snd_pcm_extplug_t *card) {
    free(card);
    return 0;
}

static const snd_pcm_extplug_callback_t CALLBACKS = {.transfer = transfer, .close = release};

SND_PCM_PLUGIN_DEFINE_FUNC(packed) {
    snd_config_t *slave;
    snd_pcm_extplug_t *card = calloc(1, sizeof *card);
    *card = (snd_pcm_extplug_t){.version = SND_PCM_EXTPLUG_VERSION, .name = "packed card", .callback = &CALLBACKS};
    int status = snd_config_search(conf, "slave", &slave);
    if (status < 0 || (status = snd_pcm_extplug_create(card, name, root, slave, stream, mode)) < 0) {
        free(card);
        return status;
    }
    snd_pcm_extplug_set_param(card, SND_PCM_EXTPLUG_HW_FORMAT, FORMAT);
    snd_pcm_extplug_set_param(card, SND_PCM_EXTPLUG_HW_CHANNELS, CHANNELS);
    snd_pcm_extplug_set_slave_param(card, SND_PCM_EXTPLUG_HW_FORMAT, FORMAT);
    snd_pcm_extplug_set_slave_param(card, SND_PCM_EXTPLUG_HW_CHANNELS, WIRED);
    *pcmp = card->pcm;
    return 0;
}

SND_PCM_PLUGIN_SYMBOL(packed);

"""Small models of transformers with random weights."""

import torch
import transformers

VOCABULARY = 96
GREEDY = {
    "max_new_tokens": 10,
    "min_new_tokens": 10,
    "do_sample": False,
    "num_beams": 1,
    "output_logits": True,
    "return_dict_in_generate": True,
}

# Each size under all the names that configurations have for it.
SIZES = {
    "vocab_size vocab_size_per_layer_input": VOCABULARY,
    "hidden_size d_model n_embd": 64,
    "num_hidden_layers num_layers n_layer n_layers decoder_layers encoder_layers num_decoder_layers": 2,
    "num_attention_heads num_heads n_head n_heads decoder_attention_heads encoder_attention_heads": 4,
    "num_key_value_heads num_experts_per_tok": 2,
    "head_dim d_kv v_head_dim kv_lora_rank q_lora_rank": 16,
    "qk_rope_head_dim qk_nope_head_dim rotary_dim state_size": 8,
    "intermediate_size ffn_dim d_ff decoder_ffn_dim encoder_ffn_dim ffn_hidden_size": 96,
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size": 32,
    "num_experts num_local_experts n_routed_experts": 4,
    "max_position_embeddings n_positions max_target_positions": 64,
    "sliding_window window_size": 5,
    "pad_token_id": 0,
    "bos_token_id decoder_start_token_id first_k_dense_replace n_group topk_group": 1,
    "eos_token_id": 2,
}
OTHERS = {
    "deepseek_v3": {"num_key_value_heads": 4},
    "gemma2": {"attn_logit_softcapping": 2.0},
    "gemma3_text": {"layer_types": ["sliding_attention", "full_attention"]},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba2": {"num_heads": 8},
    "qwen3_next": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
    },
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "opt": {"word_embed_proj_dim": 64},
    "whisper": {"num_mel_bins": 8, "max_source_positions": 10, "begin_suppress_tokens": None},
}


def small_model(kind, **others):
    known = transformers.CONFIG_MAPPING[kind].__dataclass_fields__
    sizes = {
        name: size
        for names, size in SIZES.items()
        for name in names.split()
        if name in known or name == "decoder_start_token_id"
    }
    config = transformers.AutoConfig.for_model(kind, **sizes | OTHERS.get(kind, {}) | others)
    auto = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    torch.manual_seed(0)
    is_for_speech = type(config) in transformers.AutoModelForSpeechSeq2Seq._model_mapping
    model = (transformers.AutoModelForSpeechSeq2Seq if is_for_speech else auto).from_config(
        config, dtype=torch.float32
    )
    return with_telling_weights(model)


def with_telling_weights(model):
    """Stock weights leave biases at zero and attention almost uniform, which would hide a wrong kernel."""
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * (0.1 if weight.ndim == 1 else weight.shape[-1] ** -0.5)
    return model.eval()


def padded_batch(model, lengths=(9, 1, 4)):
    """A decoder's prompts are padded on the left, and an encoder's on the right."""
    generator = torch.Generator().manual_seed(1)
    if model.main_input_name == "input_features":
        return {"input_features": torch.randn(len(lengths), 8, 20, generator=generator)}
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    mask = mask if model.config.is_encoder_decoder else mask.flip(1)
    return {
        "input_ids": torch.randint(3, VOCABULARY, mask.shape, generator=generator) * mask,
        "attention_mask": mask,
    }

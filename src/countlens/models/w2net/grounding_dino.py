"""A Grounding DINO checkpoint in transformers' layout, as a W2-Net without its second stream."""

import re
from typing import Any

from torch import Tensor

from countlens.config import HubFile, ModelInfo, Settings, W2NetConfig
from countlens.errors import ModelError

# Applied in order to each tensor's name.
_RENAMES = (
    (r"^model\.", ""),
    (r"^input_proj_vision", "neck.projections"),
    (r"^level_embed", "neck.level_embedding"),
    (r"^query_position_embeddings\.weight", "w2c_queries"),
    (r"^enc_output_norm", "selection.norm"),
    (r"^enc_output", "selection.projection"),
    (r"^encoder_output_bbox_embed", "selection.box_head"),
    (r"^bbox_embed", "decoder.box_heads"),
    (r"^encoder\.layers", "enhancer"),
    (r"fusion_layer(\.attn)?", "fusion"),
    (r"(?<=fusion\.)(.*)vision", r"\1image"),
    (r"(?<=fusion\.)layer_norm_(\w+)", r"\1_norm"),
    (r"(?<=fusion\.)(\w+)_param", r"\1_gain"),
    (r"(?<=fusion\.)values_(\w+)_proj", r"\1_value"),
    (r"(?<=fusion\.)out_(\w+)_proj", r"\1_out"),
    (r"fusion\.image_proj", "fusion.image_query"),
    (r"fusion\.text_proj", "fusion.text_key"),
    (r"text_enhancer_layer\.layer_norm_before", "text_norm"),
    (r"text_enhancer_layer\.self_attn", "text_attention"),
    (r"text_enhancer_layer\.", "text_feed_forward."),
    (r"deformable_layer\.self_attn_layer_norm", "image_norm"),
    (r"deformable_layer\.self_attn", "image_attention"),
    (r"deformable_layer\.", "image_feed_forward."),
    (r"^decoder\.layer_norm", "decoder.norm"),
    (r"reference_points_head", "position_mlp"),
    (r"self_attn_layer_norm", "w2c.self_norm"),
    (r"self_attn", "w2c.self_attention"),
    (r"encoder_attn_text_layer_norm", "w2c.text_norm"),
    (r"encoder_attn_text", "w2c.text_attention"),
    (r"encoder_attn_layer_norm", "w2c.image_norm"),
    (r"encoder_attn", "w2c.image_attention"),
    (r"(?<=\d\.)(?=fc\d|final_layer_norm)", "feed_forward."),
    (r"final_layer_norm|layer_norm_after", "norm"),
    (r"fc1", "mlp.layers.0"),
    (r"fc2", "mlp.layers.1"),
)
_FROZEN = ("model.backbone.", "model.text_backbone.")
_REQUIRED = {
    "two_stage": True,
    "query_dim": 4,
    "activation_function": "relu",
    "position_embedding_type": "sine",
}


def describe(model: Any, origin: HubFile) -> ModelInfo:
    theirs = model.config
    for name, value in _REQUIRED.items():
        if getattr(theirs, name) != value:
            raise ModelError(f"{origin.name}: only checkpoints with {name} = {value} can be used")
    if not theirs.embedding_init_target:
        raise ModelError(f"{origin.name}: only checkpoints with learned queries can be used")
    architecture = W2NetConfig(
        image_backbone=origin,
        text_encoder=origin,
        image_channels=model.model.backbone.conv_encoder.intermediate_channel_sizes,
        text_channels=theirs.text_config.hidden_size,
        max_tokens=min(theirs.max_text_len, theirs.text_config.max_position_embeddings),
        width=theirs.d_model,
        levels=theirs.num_feature_levels,
        position_temperature=theirs.positional_embedding_temperature,
        norm_eps=theirs.layer_norm_eps,
        encoder_layers=theirs.encoder_layers,
        encoder_heads=theirs.encoder_attention_heads,
        encoder_points=theirs.encoder_n_points,
        encoder_hidden=theirs.encoder_ffn_dim,
        decoder_layers=theirs.decoder_layers,
        decoder_heads=theirs.decoder_attention_heads,
        decoder_points=theirs.decoder_n_points,
        decoder_hidden=theirs.decoder_ffn_dim,
        learned_queries=theirs.num_queries,
        shared_box_head=theirs.decoder_bbox_embed_share,
        where_to_see=False,
    )
    return ModelInfo(
        description="Untuned Grounding DINO",
        architecture=architecture,
        settings=Settings(
            resize="short_side", rule="class_word", threshold=0.35, merge_overlap=0.9
        ),
        any_phrase=True,
    )


def trained_tensors(model: Any, origin: HubFile) -> dict[str, Tensor]:
    """All but the two frozen encoders, under our names, with each tied box head once."""
    theirs, ours = model.state_dict(), {}
    for name, tensor in theirs.items():
        twin = name.removeprefix("model.decoder.") if ".decoder.bbox_embed" in name else name
        if model.config.decoder_bbox_embed_share:
            twin = re.sub(r"^bbox_embed\.\d+", "bbox_embed.0", twin)
        if twin != name:
            if not tensor.equal(theirs[twin]):
                raise ModelError(f"{origin.name}: {name} should be tied to {twin}, but differs")
        elif not name.startswith(_FROZEN):
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            ours[name] = tensor
    return ours

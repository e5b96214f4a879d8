"""The keys of config.json that have no effect on the logits of a model that Ganglion imports.

A key belongs here only if the source of transformers shows that. Any key that is neither here nor
read by its family is refused.
"""

GROUPS = {
    "where the file came from": """
        _commit_hash _from_model_config _name_or_path architectures finetuning_task name_or_path
        tokenizer_class transformers_version
    """,
    "how transformers computes the same outputs, and which of them it returns": """
        _attn_implementation _attn_implementation_autoset _experts_implementation
        _flash_attn_2_enabled attn_implementation cache_implementation chunk_size_feed_forward dtype
        gradient_checkpointing output_attentions output_hidden_states output_past pretraining_tp
        reorder_and_upcast_attn return_dict torch_dtype torchscript use_bfloat16 use_cache
    """,
    "training, whose settings are the job's": """
        attention_dropout attn_pdrop embd_pdrop initializer_range loss_type resid_pdrop
        tf_legacy_loss
    """,
    "heads for other tasks, whose tensors are refused, and models with an encoder": """
        _num_labels classifier_dropout cross_attention_hidden_size id2label is_decoder label2id
        num_labels problem_type summary_activation summary_first_dropout summary_last_dropout
        summary_proj_to_labels summary_type summary_use_proj tie_encoder_decoder
    """,
    "special tokens, of which only the end tokens go into the job": """
        bos_token_id decoder_start_token_id eos_token_id mask_token_id pad_token_id sep_token_id
        unk_token_id
    """,
    "how tokens are drawn, which the options of `generate` set": """
        bad_words_ids begin_suppress_tokens diversity_penalty do_sample early_stopping
        encoder_no_repeat_ngram_size encoder_repetition_penalty epsilon_cutoff eta_cutoff
        exponential_decay_length_penalty forced_bos_token_id forced_eos_token_id length_penalty
        max_length max_new_tokens min_length no_repeat_ngram_size num_beam_groups num_beams
        num_return_sequences output_scores prefix remove_invalid_values repetition_penalty
        return_dict_in_generate suppress_tokens task_specific_params temperature top_k top_p
        typical_p
    """,
    "left by other programs or by early releases, and never read for these families": """
        is_llama_config max_sequence_length n_ctx n_special predict_special_tokens
        transformers.js_config unsloth_fixed unsloth_version
    """,
}
HARMLESS_KEYS = {key for keys in GROUPS.values() for key in keys.split()}

CLASSIFIER_GROUPS = {
    "training, whose settings are the job's": """
        attention_probs_dropout_prob dropout hidden_dropout_prob qa_dropout seq_classif_dropout
    """,
    "heads for other tasks, and the features that a backbone gives them": """
        encoder_stride out_features out_indices pooler_act pooler_output_size stage_names
        tie_word_embeddings
    """,
    "left by other programs or by early releases, and never read for these families": """
        directionality eos_token_ids pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers
        pooler_size_per_head pooler_type sbert_ce_default_activation_function sentence_transformers
        tie_weights_
    """,
}
CLASSIFIER_KEYS = {key for keys in CLASSIFIER_GROUPS.values() for key in keys.split()}

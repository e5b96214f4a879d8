// The registry's first entries: one line for each built-in type of layer.

#include "job/layer_registry.hpp"

/// Declares the function that a type's file defines, and calls it.
#define BUILT_IN(function)                   \
    [] {                                     \
        extern LayerRegistration function(); \
        return function();                   \
    }()

namespace ganglion {

std::vector<LayerRegistration> built_in_layers() {
    return {
        BUILT_IN(dense_type),       //
        BUILT_IN(dropout_type),     //
        BUILT_IN(layer_norm_type),  //
        BUILT_IN(conv_type),        //
        BUILT_IN(max_pool_type),    //
        BUILT_IN(avg_pool_type),    //
        BUILT_IN(batch_norm_type),  //

        BUILT_IN(conv_transpose_type),      //
        BUILT_IN(upsample_type),            //
        BUILT_IN(global_avg_pool_type),     //
        BUILT_IN(group_norm_type),          //
        BUILT_IN(rms_norm_type),            //
        BUILT_IN(add_type),                 //
        BUILT_IN(multiply_type),            //
        BUILT_IN(concat_type),              //
        BUILT_IN(activation_type),          //
        BUILT_IN(scale_type),               //
        BUILT_IN(reshape_type),             //
        BUILT_IN(embedding_type),           //
        BUILT_IN(position_embedding_type),  //
        BUILT_IN(attention_type),           //
        BUILT_IN(qk_norm_type),             //
        BUILT_IN(sequence_pool_type),       //
        BUILT_IN(patches_type),             //
        BUILT_IN(rearrange_type),           //
        BUILT_IN(pad_type),                 //
        BUILT_IN(learned_type),             //
        BUILT_IN(lstm_type),                //
        BUILT_IN(gru_type),                 //
    };
}

}  // namespace ganglion

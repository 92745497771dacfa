package widedeep

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
)

const rankSignature = "rank"

// serializeList writes TensorFlow Serving's ExampleListWithContext.
func serializeList(context []byte, candidates [][]byte) []byte {
	var list []byte
	for _, candidate := range candidates {
		list = protowire.AppendBytes(protowire.AppendTag(list, 1, protowire.BytesType), candidate)
	}
	return protowire.AppendBytes(protowire.AppendTag(list, 2, protowire.BytesType), context)
}

// unpad leaves one row a candidate. A server that batches may have padded them to another caller's list.
func unpad(result *Result, candidates int) error {
	errShape := status.Errorf(codes.Internal, "the reply does not hold a list of %d scores", candidates)
	sizes, _ := result.Outputs["sizes"].Values.([]int64)
	if narrow, ok := result.Outputs["sizes"].Values.([]int32); ok {
		sizes = mapSlice(narrow, func(size int32) int64 { return int64(size) })
	}
	if !slices.Equal(sizes, []int64{int64(candidates)}) {
		return errShape
	}
	delete(result.Outputs, "sizes")
	for name, padded := range result.Outputs {
		if len(padded.Shape) < 2 || padded.Shape[0] != 1 || padded.Shape[1] < sizes[0] {
			return errShape
		}
		tensor := Tensor{Shape: slices.Concat(sizes, padded.Shape[2:])}
		switch values := padded.Values.(type) {
		case []float32:
			tensor.Values = values[:tensor.size()]
		case []float64: // of a label with an offset
			tensor.Values = values[:tensor.size()]
		default:
			return errShape
		}
		result.Outputs[name] = tensor
	}
	return nil
}

// addClassOutputs adds the outputs of "predict" that are not floats, by the rules of the export's heads.
func addClassOutputs(result *Result, schema *Schema) error {
	heads := map[string][]string{"": schema.Classes}
	for _, label := range schema.Labels {
		heads[label.Name+"/"] = label.Classes
	}
	for prefix, classes := range heads {
		if len(classes) == 0 {
			continue
		}
		logits, err := Output[float32](result, prefix+"logits")
		if err != nil || len(logits[0]) == 0 || len(logits[0]) > len(classes) {
			return status.Errorf(codes.Internal, "the reply has no %q for %d classes", prefix+"logits", len(classes))
		}
		best, ids := mapSlice(logits, bestClass), make([]int32, len(classes))
		for id := range ids {
			ids[id] = int32(id)
		}
		rows, width := int64(len(best)), int64(len(classes))
		result.Outputs[prefix+"class_ids"] = Tensor{[]int64{rows, 1}, best}
		result.Outputs[prefix+"classes"] = Tensor{[]int64{rows, 1}, mapSlice(best, func(id int64) string { return classes[id] })}
		result.Outputs[prefix+"all_class_ids"] = Tensor{[]int64{rows, width}, slices.Repeat(ids, len(best))}
		result.Outputs[prefix+"all_classes"] = Tensor{[]int64{rows, width}, slices.Repeat(classes, len(best))}
	}
	return nil
}

func bestClass(logits []float32) (best int64) {
	if len(logits) == 1 && logits[0] > 0 {
		return 1
	}
	for id, logit := range logits {
		if logit > logits[best] {
			best = int64(id)
		}
	}
	return best
}

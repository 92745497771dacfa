package widedeep

import (
	"reflect"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"widedeep.example/client/internal/wire"
)

// Well under the 4 MiB at which gRPC servers and proxies stop by default.
const requestBytes = 2 << 20

// split returns the Examples of each request. A row above the size limit is sent alone.
// Each request also holds contextBytes.
func split(examples [][]byte, mostRows, contextBytes int) [][][]byte {
	var batches [][][]byte
	start, size := 0, 0
	for index, example := range examples {
		if index > start && (index-start == mostRows || contextBytes+size+len(example) > requestBytes) {
			batches = append(batches, examples[start:index])
			start, size = index, 0
		}
		size += len(example)
	}
	return append(batches, examples[start:])
}

// join returns nil unless each output has an entry of one shape for each row.
func join(parts []*Result, batches [][][]byte) *Result {
	if len(parts) == 1 {
		return parts[0]
	}
	joined := &Result{Version: parts[0].Version, Outputs: map[string]Tensor{}}
	for name, first := range parts[0].Outputs {
		if len(first.Shape) == 0 {
			return nil
		}
		values, shape, rows := reflect.Zero(reflect.TypeOf(first.Values)), slices.Clone(first.Shape), 0
		for index, part := range parts {
			shape[0] = int64(len(batches[index]))
			tensor := part.Outputs[name]
			if !slices.Equal(tensor.Shape, shape) || reflect.TypeOf(tensor.Values) != values.Type() {
				return nil
			}
			values = reflect.AppendSlice(values, reflect.ValueOf(tensor.Values))
			rows += len(batches[index])
		}
		shape[0] = int64(rows)
		joined.Outputs[name] = Tensor{shape, values.Interface()}
	}
	return joined
}

// noRows is the answer to no rows. They are never sent, since TensorFlow Serving's batching holds
// such a request until another joins it.
func noRows(version int64, signature *wire.SignatureDef) (*Result, error) {
	result := &Result{Version: version, Outputs: map[string]Tensor{}}
	for name, info := range signature.GetOutputs() {
		shape := []int64{0}
		for index, dim := range info.GetTensorShape().GetDim() {
			if index > 0 {
				shape = append(shape, max(dim.GetSize(), 0))
			}
		}
		tensor, err := fromWire(&wire.TensorProto{Dtype: info.GetDtype(), TensorShape: shapeOf(shape...)})
		if err != nil {
			return nil, status.Errorf(codes.Internal, "output %q: %v", name, err)
		}
		result.Outputs[name] = tensor
	}
	return result, nil
}

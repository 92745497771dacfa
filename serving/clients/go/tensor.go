package widedeep

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"widedeep.example/client/internal/wire"
)

// Element is a type that a tensor can hold. A string may hold any bytes.
type Element interface {
	float32 | float64 | int32 | int64 | bool | string
}

// Tensor is an array of any rank. A scalar has no Shape and one value.
type Tensor struct {
	Shape  []int64
	Values any // a slice of one [Element] type, row after row
}

// Scalar returns a tensor of rank 0.
func Scalar[T Element](value T) Tensor {
	return Tensor{Values: []T{value}}
}

// Vector returns a tensor of rank 1.
func Vector[T Element](values ...T) Tensor {
	return Tensor{Shape: []int64{int64(len(values))}, Values: values}
}

// Result is a model's answer.
type Result struct {
	Version  int64 // the version that computed it
	Outputs  map[string]Tensor
	Examples [][]byte // the serialized Examples that were scored, if any; they hold no label
}

// Output returns an output with one slice for each row, for example
//
//	probabilities, err := widedeep.Output[float32](result, "probabilities")
func Output[T Element](result *Result, name string) ([][]T, error) {
	tensor, ok := result.Outputs[name]
	if !ok {
		return nil, fmt.Errorf("no output %q; choose from %q", name, slices.Sorted(maps.Keys(result.Outputs)))
	}
	values, ok := tensor.Values.([]T)
	if !ok {
		return nil, fmt.Errorf("the output %q holds %T, not %T", name, tensor.Values, values)
	} else if len(tensor.Shape) == 0 {
		return [][]T{values}, nil
	}
	rows := make([][]T, tensor.Shape[0])
	for i := range rows {
		width := len(values) / len(rows)
		rows[i] = slices.Clip(values[i*width : (i+1)*width])
	}
	return rows, nil
}

// size is -1 for a shape with a negative size, or with more values than int64 counts.
func (t Tensor) size() int64 {
	size := int64(1)
	for _, dim := range t.Shape {
		if dim < 0 || dim > 0 && size > math.MaxInt64/dim {
			return -1
		}
		size *= dim
	}
	return size
}

// checkSize is needed for inputs too: a server would pad or cut the values without a word.
func (t Tensor) checkSize() error {
	if count := reflect.ValueOf(t.Values).Len(); int64(count) != t.size() {
		return fmt.Errorf("the shape %v does not hold %d values", t.Shape, count)
	}
	return nil
}

func shapeOf(dims ...int64) *wire.TensorShapeProto {
	dim := func(size int64) *wire.TensorShapeProto_Dim { return &wire.TensorShapeProto_Dim{Size: size} }
	return &wire.TensorShapeProto{Dim: mapSlice(dims, dim)}
}

func (t Tensor) toWire() (*wire.TensorProto, error) {
	message := &wire.TensorProto{TensorShape: shapeOf(t.Shape...)}
	switch values := t.Values.(type) {
	case []float32:
		message.Dtype, message.FloatVal = wire.DataType_DT_FLOAT, values
	case []float64:
		message.Dtype, message.DoubleVal = wire.DataType_DT_DOUBLE, values
	case []int32:
		message.Dtype, message.IntVal = wire.DataType_DT_INT32, values
	case []int64:
		message.Dtype, message.Int64Val = wire.DataType_DT_INT64, values
	case []bool:
		message.Dtype, message.BoolVal = wire.DataType_DT_BOOL, values
	case []string:
		message.Dtype = wire.DataType_DT_STRING
		message.StringVal = mapSlice(values, func(text string) []byte { return []byte(text) })
	default:
		return nil, fmt.Errorf("a tensor cannot hold %T", t.Values)
	}
	return message, t.checkSize()
}

func fromWire(message *wire.TensorProto) (tensor Tensor, err error) {
	tensor.Shape = mapSlice(message.GetTensorShape().GetDim(), (*wire.TensorShapeProto_Dim).GetSize)
	switch content := message.GetTensorContent(); message.GetDtype() {
	case wire.DataType_DT_FLOAT:
		tensor.Values, err = numbers(message.FloatVal, content)
	case wire.DataType_DT_DOUBLE:
		tensor.Values, err = numbers(message.DoubleVal, content)
	case wire.DataType_DT_INT32:
		tensor.Values, err = numbers(message.IntVal, content)
	case wire.DataType_DT_INT64:
		tensor.Values, err = numbers(message.Int64Val, content)
	case wire.DataType_DT_BOOL:
		tensor.Values, err = numbers(message.BoolVal, content)
	case wire.DataType_DT_STRING:
		if len(content) > 0 {
			tensor.Values, err = splitStrings(content, tensor.size())
		} else {
			tensor.Values = mapSlice(message.StringVal, func(text []byte) string { return string(text) })
		}
	default:
		err = fmt.Errorf("the client does not read TensorFlow's data type %d", message.GetDtype())
	}
	if err != nil {
		return tensor, err
	}
	return tensor, tensor.checkSize()
}

func numbers[T Element](typed []T, content []byte) ([]T, error) {
	if len(content) == 0 {
		return typed, nil
	}
	values := make([]T, len(content)/binary.Size(*new(T)))
	_, err := binary.Decode(content, binary.LittleEndian, values)
	return values, err
}

// splitStrings reads tensor_content, where all the lengths precede all the bytes.
func splitStrings(content []byte, count int64) ([]string, error) {
	errShort := errors.New("its strings are cut short")
	var lengths []uint64
	for range count {
		length, size := binary.Uvarint(content)
		if size <= 0 {
			return nil, errShort
		}
		lengths, content = append(lengths, length), content[size:]
	}
	values := make([]string, len(lengths))
	for i, length := range lengths {
		if length > uint64(len(content)) {
			return nil, errShort
		}
		values[i], content = string(content[:length]), content[length:]
	}
	return values, nil
}

//! Every word that pleach says to a model.
